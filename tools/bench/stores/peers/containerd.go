// SPDX-License-Identifier: Apache-2.0

//go:build containerd

package main

import (
	"context"
	"crypto/sha256"
	"io"
	"os"

	"github.com/containerd/containerd/archive"
	"github.com/containerd/containerd/archive/compression"
	"github.com/containerd/containerd/mount"
	"github.com/containerd/containerd/snapshots/overlay"
)

func init() {
	driver = run
}

// run runs the workload on containerd's overlay snapshotter.
func run() {
	ctx := context.Background()
	root := os.Args[1]
	store, err := overlay.NewSnapshotter(root)
	Must(err)

	var base string
	Run(Store{
		Import: func(tar *os.File) {
			plain, err := compression.DecompressStream(tar)
			Must(err)
			mounts, err := store.Prepare(ctx, "unpacking", "")
			Must(err)
			_, err = archive.Apply(ctx, mounts[0].Source, io.TeeReader(plain, sha256.New()))
			Must(err)
			base = tar.Name()
			Must(store.Commit(ctx, base, "unpacking"))
		},
		Create: func(name string) {
			_, err := store.Prepare(ctx, name, base)
			Must(err)
		},
		Lookup: func(name string) {
			_, err := store.Stat(ctx, name)
			Must(err)
		},
		Remove: func(name string) { Must(store.Remove(ctx, name)) },
		Use: func(name string) {
			mounts, err := store.Mounts(ctx, name)
			Must(err)
			target := root + "/" + name
			Must(os.Mkdir(target, 0o700))
			Must(mount.All(mounts, target))
			Touch(target)
			Must(mount.Unmount(target, 0))
			Must(os.Remove(target))
		},
	}, os.Args[2])
	Must(store.Close())
}
