// SPDX-License-Identifier: Apache-2.0

//go:build moby

package main

import (
	"os"
	"sync"

	_ "github.com/docker/docker/daemon/graphdriver/overlay2"
	"github.com/docker/docker/layer"
	"github.com/docker/docker/pkg/archive"
	"github.com/docker/docker/pkg/idtools"
	"github.com/docker/docker/pkg/reexec"
)

func init() {
	driver = run
}

// run runs the workload on moby's layer store with overlay2.
func run() {
	if reexec.Init() {
		return
	}
	root := os.Args[1]
	store, err := layer.NewStoreFromOptions(layer.StoreOptions{
		Root:                      root,
		MetadataStorePathTemplate: root + "/image/%s/layerdb",
		GraphDriver:               "overlay2",
		IDMapping:                 &idtools.IdentityMapping{},
		OS:                        "linux",
	})
	Must(err)

	var base layer.Layer
	var handles sync.Map
	handle := func(name string) layer.RWLayer {
		found, _ := handles.Load(name)
		return found.(layer.RWLayer)
	}
	Run(Store{
		Import: func(tar *os.File) {
			plain, err := archive.DecompressStream(tar)
			Must(err)
			base, err = store.Register(plain, "")
			Must(err)
		},
		Create: func(name string) {
			created, err := store.CreateRWLayer(name, base.ChainID(), nil)
			Must(err)
			handles.Store(name, created)
		},
		Lookup: func(name string) {
			_, err := store.GetMountID(name)
			Must(err)
		},
		Remove: func(name string) {
			_, err := store.ReleaseRWLayer(handle(name))
			Must(err)
		},
		Use: func(name string) {
			mount, err := handle(name).Mount("")
			Must(err)
			Touch(mount.Path())
			Must(handle(name).Unmount())
		},
	}, os.Args[2])
	Must(store.Cleanup())
}
