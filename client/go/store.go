// SPDX-License-Identifier: Apache-2.0

// Package lamina keeps and mounts container layers, through liblamina. Each method is the C function of the
// same name, which liblamina(3) describes.
//
// Everything here may be used from many goroutines at once. Options may always be nil. A failure is an
// [*Error], which [errors.Is] matches with its errno, and so also with the likes of [fs.ErrNotExist]. A call
// whose context ends undoes its work, and its error matches the context's. Using what has been closed or
// released gives [fs.ErrClosed].
package lamina

// #cgo pkg-config: lamina
// #include <lamina.h>
import "C"

import "time"

// Store is an open layer store.
type Store struct {
	life lifetime
	c    *C.lamina_store
	root string
}

// StoreOptions say how to open a store.
type StoreOptions struct {
	Existing bool          // fail, rather than make a new store
	Direct   bool          // fail, rather than go through the service
	Service  bool          // go through the service, even where a direct way exists
	Timeout  time.Duration // how long to wait for another client that makes no progress
	Keyspace string        // a separate set of layer names, where a ref cannot be a tag
	Bus      string        // "system", "user" or an address
}

// Version is the library's version.
func Version() string {
	return C.GoString(C.lamina_version())
}

// Open opens the store at root, and makes it on first use. "" is the default store.
func Open(root string, options *StoreOptions) (*Store, error) {
	var a arguments
	defer a.free()
	o := orZero(options)
	c := C.struct_lamina_store_options{
		struct_size: C.sizeof_struct_lamina_store_options,
		flags: flag(o.Existing, C.LAMINA_STORE_EXISTING) | flag(o.Direct, C.LAMINA_STORE_DIRECT) |
			flag(o.Service, C.LAMINA_STORE_BUS),
		timeout_usec: a.duration(o.Timeout),
		keyspace:     a.optional(o.Keyspace),
		bus:          a.optional(o.Bus),
	}
	path := a.optional(root)

	var store *C.lamina_store
	if err := a.call(func() C.int { return C.lamina_store_open(path, &c, &store) }); err != nil {
		return nil, err
	}
	return &Store{c: store, root: C.GoString(C.lamina_store_root(store))}, nil
}

// Close waits for the calls in progress, releases the store's remaining layers and mounts, and detaches.
func (s *Store) Close() error {
	return s.life.end(func() (bool, error) {
		C.lamina_store_close(s.c)
		return true, nil
	})
}

// Root is the store's absolute path.
func (s *Store) Root() string {
	return s.root
}

// Drain waits until the files of the layers that this client removed are gone.
func (s *Store) Drain() error {
	return s.call(&arguments{}, func() C.int { return C.lamina_store_drain(s.c) })
}

func (s *Store) call(a *arguments, function func() C.int) error {
	return s.life.during(func() error { return a.call(function) })
}
