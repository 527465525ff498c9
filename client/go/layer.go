// SPDX-License-Identifier: Apache-2.0

package lamina

// #include <lamina.h>
// #include <stdlib.h>
import "C"

import (
	"time"
	"unsafe"
)

// Kind is what a layer is for.
type Kind uint32

const (
	Committed Kind = C.LAMINA_KIND_COMMITTED // read-only; may be a parent
	Active    Kind = C.LAMINA_KIND_ACTIVE    // writable
	View      Kind = C.LAMINA_KIND_VIEW      // shows its parent, read-only
)

func (k Kind) String() string {
	return C.GoString(C.lamina_kind_name(C.uint32_t(k)))
}

// Layer is a handle, which keeps a layer until it is released or its store is closed.
type Layer struct {
	life    lifetime
	store   *Store
	c       *C.lamina_layer
	id      uint64
	chainID string
}

// from adapts a function that gives a handle. It reads the handle within the call, while the store is open.
func (l *Layer) from(function func(ret **C.lamina_layer) C.int) func() C.int {
	return func() C.int {
		var c *C.lamina_layer
		result := function(&c)
		if c != nil {
			l.c, l.id, l.chainID = c, uint64(C.lamina_layer_id(c)), C.GoString(C.lamina_layer_chain_id(c))
		}
		return result
	}
}

func (l *Layer) orNil(err error) (*Layer, error) {
	if l.c == nil {
		return nil, err
	}
	return l, err
}

func (l *Layer) call(a *arguments, function func() C.int) error {
	return l.life.during(func() error { return l.store.call(a, function) })
}

// ID is never reused.
func (l *Layer) ID() uint64 {
	return l.id
}

// ChainID is "" unless the layer was imported, pulled or committed.
func (l *Layer) ChainID() string {
	return l.chainID
}

// Release drops the handle, and deletes the layer if nothing else keeps it. It accepts nil.
func (l *Layer) Release() error {
	if l == nil {
		return nil
	}
	return l.life.end(func() (bool, error) {
		return true, l.store.call(&arguments{}, func() C.int { return C.lamina_release(l.c) })
	})
}

// InitFile shows in a new layer, but is in no diff.
type InitFile struct {
	Path string
	Mode uint32 // syscall.S_IFREG, S_IFDIR or S_IFLNK, and permission bits
	Data []byte // a file's content, or a link's target
}

// CreateOptions describe a new layer.
type CreateOptions struct {
	Volatile  bool // never flushed, and gone after a reboot
	Ephemeral bool // goes with its last handle or mount
	View      bool // a view, and not an active layer
	Labels    map[string]string
	SizeLimit uint64 // bytes that may be written
	InitFiles []InitFile
}

// Create makes a writable layer on a committed layer or an image. The parent may be "".
func (s *Store) Create(name, parent string, options *CreateOptions) (*Layer, error) {
	var a arguments
	defer a.free()
	o := orZero(options)
	var files []C.struct_lamina_init_file
	for _, file := range o.InitFiles {
		files = append(files, C.struct_lamina_init_file{
			path: a.string(file.Path), mode: C.uint64_t(file.Mode), data: a.bytes(file.Data), size: C.size_t(len(file.Data)),
		})
	}
	c := C.struct_lamina_create_options{
		struct_size: C.sizeof_struct_lamina_create_options,
		flags: flag(o.Volatile, C.LAMINA_CREATE_VOLATILE) | flag(o.Ephemeral, C.LAMINA_CREATE_EPHEMERAL) |
			flag(o.View, C.LAMINA_CREATE_VIEW),
		size_limit:   C.uint64_t(o.SizeLimit),
		init_files:   array(&a, files),
		n_init_files: C.size_t(len(files)),
	}
	c.labels, c.n_labels = a.labels(o.Labels)
	cName, cParent := a.string(name), a.optional(parent)

	layer := Layer{store: s}
	return layer.orNil(s.call(&a, layer.from(func(ret **C.lamina_layer) C.int {
		return C.lamina_create(s.c, cName, cParent, &c, ret)
	})))
}

// Get takes a handle. A ref is a name, a tag or a digest, and an image stands for its top layer.
func (s *Store) Get(ref string) (*Layer, error) {
	var a arguments
	defer a.free()
	cRef := a.string(ref)

	layer := Layer{store: s}
	return layer.orNil(s.call(&a, layer.from(func(ret **C.lamina_layer) C.int { return C.lamina_get(s.c, cRef, ret) })))
}

// RemoveOptions say what a removal may do.
type RemoveOptions struct {
	Force     bool   // detach the layer's mounts, and drop the tags that name it
	Childless bool   // ENOTEMPTY if it has children
	Unused    bool   // EBUSY if it has a child, a handle or a mount
	Defer     bool   // delete even a small tree in the background
	ID        uint64 // ESTALE unless the ref names this; with the ref "", what to remove
}

// Remove frees a name or drops a tag. The layer goes once nothing else keeps it.
func (s *Store) Remove(ref string, options *RemoveOptions) error {
	var a arguments
	defer a.free()
	o := orZero(options)
	c := C.struct_lamina_remove_options{
		struct_size: C.sizeof_struct_lamina_remove_options,
		flags: flag(o.Force, C.LAMINA_REMOVE_FORCE) | flag(o.Childless, C.LAMINA_REMOVE_CHILDLESS) |
			flag(o.Unused, C.LAMINA_REMOVE_UNUSED) | flag(o.Defer, C.LAMINA_REMOVE_DEFER),
		id: C.uint64_t(o.ID),
	}
	cRef := a.optional(ref)
	return s.call(&a, func() C.int { return C.lamina_remove(s.c, cRef, &c) })
}

// Info describes a layer.
type Info struct {
	ID, ParentID, ImageID  uint64 // the last two are 0 for none
	Name, ChainID, DiffID  string
	Kind                   Kind
	Depth, Handles, Mounts int
	Size, SizeLimit        uint64 // see Usage for the size of an active layer
	Created, Updated, Used time.Time
	Pinned, Volatile       bool
	Damaged                bool
}

func goInfo(c *C.struct_lamina_info) Info {
	return Info{
		ID: uint64(c.id), ParentID: uint64(c.parent_id), ImageID: uint64(c.image_id),
		Name: C.GoString(&c.name[0]), ChainID: C.GoString(&c.chain_id[0]), DiffID: C.GoString(&c.diff_id[0]),
		Kind:  Kind(c.kind),
		Depth: int(c.depth), Handles: int(c.n_handles), Mounts: int(c.n_mounts),
		Size: uint64(c.size), SizeLimit: uint64(c.size_limit),
		Created: goTime(c.created_usec), Updated: goTime(c.updated_usec), Used: goTime(c.used_usec),
		Pinned: c.flags&C.LAMINA_INFO_PINNED != 0, Volatile: c.flags&C.LAMINA_INFO_VOLATILE != 0,
		Damaged: c.flags&C.LAMINA_INFO_DAMAGED != 0,
	}
}

// Stat describes a layer.
func (s *Store) Stat(ref string) (Info, error) {
	var a arguments
	defer a.free()
	c := C.struct_lamina_info{struct_size: C.sizeof_struct_lamina_info}
	cRef := a.string(ref)
	err := s.call(&a, func() C.int { return C.lamina_stat(s.c, cRef, &c) })
	return goInfo(&c), err
}

// each runs an iterator of the library to its end.
func (s *Store) each(next func(cursor *C.uint64_t) C.int, item func()) error {
	return s.call(&arguments{}, func() C.int {
		var cursor C.uint64_t
		for {
			if result := next(&cursor); result <= 0 {
				return result
			}
			item()
		}
	})
}

// Layers lists the layers, in no order.
func (s *Store) Layers() (layers []Info, err error) {
	c := C.struct_lamina_info{struct_size: C.sizeof_struct_lamina_info}
	err = s.each(func(cursor *C.uint64_t) C.int { return C.lamina_layer_next(s.c, 0, cursor, &c) },
		func() { layers = append(layers, goInfo(&c)) })
	return layers, err
}

// Usage gives the bytes and the inodes that a layer's own files take.
func (s *Store) Usage(id uint64) (size, inodes uint64, err error) {
	var cSize, cInodes C.uint64_t
	err = s.call(&arguments{}, func() C.int { return C.lamina_usage(s.c, C.uint64_t(id), &cSize, &cInodes) })
	return uint64(cSize), uint64(cInodes), err
}

// Labels gives the labels of a layer or an image.
func (s *Store) Labels(id uint64) (map[string]string, error) {
	var list *C.struct_lamina_label
	var n C.size_t
	if err := s.call(&arguments{}, func() C.int { return C.lamina_get_labels(s.c, C.uint64_t(id), &list, &n) }); err != nil {
		return nil, err
	}
	defer C.free(unsafe.Pointer(list))

	labels := make(map[string]string, n)
	for _, label := range unsafe.Slice(list, n) {
		labels[C.GoString(label.key)] = C.GoString(label.value)
	}
	return labels, nil
}

// SetLabels sets some labels and deletes others, in one atomic step.
func (s *Store) SetLabels(id uint64, set map[string]string, deleted ...string) error {
	var a arguments
	defer a.free()
	changes := a.labelList(set)
	for _, key := range deleted {
		changes = append(changes, C.struct_lamina_label{key: a.string(key)})
	}
	list := array(&a, changes)
	return s.call(&a, func() C.int { return C.lamina_set_labels(s.c, C.uint64_t(id), list, C.size_t(len(changes)), 0) })
}
