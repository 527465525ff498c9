// SPDX-License-Identifier: Apache-2.0

//go:build cstorage

package main

import (
	"os"

	"github.com/containers/storage"
	"github.com/containers/storage/pkg/reexec"
)

func init() {
	driver = run
}

// run runs the workload on containers/storage, podman's store.
func run() {
	if reexec.Init() {
		return
	}
	root := os.Args[1]
	store, err := storage.GetStore(storage.StoreOptions{
		GraphRoot:       root + "/graph",
		RunRoot:         root + "/run",
		GraphDriverName: "overlay",
	})
	Must(err)

	var base *storage.Layer
	Run(Store{
		Import: func(tar *os.File) {
			base, _, err = store.PutLayer("", "", nil, "", false, nil, tar)
			Must(err)
		},
		Create: func(name string) {
			_, err := store.CreateLayer(name, base.ID, nil, "", true, nil)
			Must(err)
		},
		Lookup: func(name string) {
			_, err := store.Layer(name)
			Must(err)
		},
		Remove: func(name string) { Must(store.DeleteLayer(name)) },
		Use: func(name string) {
			mount, err := store.Mount(name, "")
			Must(err)
			Touch(mount)
			_, err = store.Unmount(name, false)
			Must(err)
		},
	}, os.Args[2])
	_, err = store.Shutdown(true)
	Must(err)
}
