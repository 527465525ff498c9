// SPDX-License-Identifier: Apache-2.0

package lamina

// #include <lamina.h>
// #include <stdlib.h>
import "C"

import "unsafe"

// IDRange makes files that the layer gives to the ids from Inside appear as owned by those from Outside.
type IDRange struct {
	Inside, Outside, Count uint32
}

// MountOptions say where and how to mount.
type MountOptions struct {
	Target                string // an existing directory; "" for one inside the store
	Persist               bool   // the mount outlives this process
	ReadOnly              bool
	NoSUID, NoDev, NoExec bool
	SELinuxLabel          string
	UIDMap, GIDMap        []IDRange
}

// Mount is a mounted layer. It keeps the layer, with or without the handle.
type Mount struct {
	life  lifetime
	store *Store
	c     *C.lamina_mountpoint
	path  string
}

func (a *arguments) idMap(ranges []IDRange) (*C.struct_lamina_id_range, C.size_t) {
	var list []C.struct_lamina_id_range
	for _, r := range ranges {
		list = append(list, C.struct_lamina_id_range{
			inside: C.uint32_t(r.Inside), outside: C.uint32_t(r.Outside), count: C.uint32_t(r.Count),
		})
	}
	return array(a, list), C.size_t(len(list))
}

// Mount mounts the layer, read-only unless it is active.
func (l *Layer) Mount(options *MountOptions) (*Mount, error) {
	var a arguments
	defer a.free()
	o := orZero(options)
	c := C.struct_lamina_mount_options{
		struct_size: C.sizeof_struct_lamina_mount_options,
		flags: flag(o.Persist, C.LAMINA_MOUNT_PERSIST) | flag(o.ReadOnly, C.LAMINA_MOUNT_READ_ONLY) |
			flag(o.NoSUID, C.LAMINA_MOUNT_NOSUID) | flag(o.NoDev, C.LAMINA_MOUNT_NODEV) |
			flag(o.NoExec, C.LAMINA_MOUNT_NOEXEC),
		target:        a.optional(o.Target),
		selinux_label: a.optional(o.SELinuxLabel),
	}
	c.uid_map, c.n_uid_map = a.idMap(o.UIDMap)
	c.gid_map, c.n_gid_map = a.idMap(o.GIDMap)

	var mount *Mount
	err := l.call(&a, func() C.int {
		var made *C.lamina_mountpoint
		result := C.lamina_mount(l.c, &c, &made)
		if result >= 0 {
			mount = &Mount{store: l.store, c: made, path: C.GoString(C.lamina_mountpoint_path(made))}
		}
		return result
	})
	return mount, err
}

// Path is where the layer is mounted.
func (m *Mount) Path() string {
	return m.path
}

func (m *Mount) end(flags C.uint64_t) error {
	return m.life.end(func() (bool, error) {
		err := m.store.call(&arguments{}, func() C.int { return C.lamina_unmount(m.c, flags) })
		return err == nil, err
	})
}

// Unmount ends the mount. After a failure, such as EBUSY, it is as before.
func (m *Mount) Unmount() error {
	return m.end(0)
}

// UnmountLazily ends the mount even if files in it are in use.
func (m *Mount) UnmountLazily() error {
	return m.end(C.LAMINA_UNMOUNT_LAZY)
}

// UnmountLasting ends a mount of the layer that was made with Persist, by any process. The target may be "".
func (s *Store) UnmountLasting(layerID uint64, target string) error {
	var a arguments
	defer a.free()
	cTarget := a.optional(target)
	return s.call(&a, func() C.int { return C.lamina_unmount_lasting(s.c, C.uint64_t(layerID), cTarget, 0) })
}

// Directories make up a layer, for an engine that mounts it by itself.
type Directories struct {
	Upper, Work string   // "" unless the layer is active
	Lowers      []string // the topmost first
	UserXattr   bool     // whether the mount needs overlayfs's userxattr option
}

// Directories gives paths that never move while the layer exists.
func (l *Layer) Directories() (Directories, error) {
	var c *C.struct_lamina_directories
	if err := l.call(&arguments{}, func() C.int { return C.lamina_layer_directories(l.c, &c) }); err != nil {
		return Directories{}, err
	}
	defer C.free(unsafe.Pointer(c))

	directories := Directories{Upper: C.GoString(c.upper), Work: C.GoString(c.work), UserXattr: c.user_xattr != 0}
	for _, lower := range unsafe.Slice(c.lowers, c.n_lowers) {
		directories.Lowers = append(directories.Lowers, C.GoString(lower))
	}
	return directories, nil
}
