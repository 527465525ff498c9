// SPDX-License-Identifier: Apache-2.0

package lamina

// #include <lamina.h>
// #include <stdlib.h>
import "C"

import (
	"time"
	"unsafe"
)

// Image describes an image: a config and a top layer.
type Image struct {
	ID, LayerID   uint64 // the second is 0 for an image with no layers
	Digest        string // of the config
	Size          uint64 // of all its layers
	Created, Used time.Time
}

func goImage(c *C.struct_lamina_image_info) Image {
	return Image{
		ID: uint64(c.id), LayerID: uint64(c.layer_id), Digest: C.GoString(&c.digest[0]), Size: uint64(c.size),
		Created: goTime(c.created_usec), Used: goTime(c.used_usec),
	}
}

// Image describes the image that a tag or a digest names.
func (s *Store) Image(ref string) (Image, error) {
	var a arguments
	defer a.free()
	c := C.struct_lamina_image_info{struct_size: C.sizeof_struct_lamina_image_info}
	cRef := a.string(ref)
	err := s.call(&a, func() C.int { return C.lamina_image_stat(s.c, cRef, &c) })
	return goImage(&c), err
}

// Images lists the images, in no order.
func (s *Store) Images() (images []Image, err error) {
	c := C.struct_lamina_image_info{struct_size: C.sizeof_struct_lamina_image_info}
	err = s.each(func(cursor *C.uint64_t) C.int { return C.lamina_image_next(s.c, cursor, &c) },
		func() { images = append(images, goImage(&c)) })
	return images, err
}

// ImageConfig gives an image's config, byte for byte.
func (s *Store) ImageConfig(id uint64) ([]byte, error) {
	var config *C.char
	var size C.size_t
	err := s.call(&arguments{}, func() C.int { return C.lamina_image_config(s.c, C.uint64_t(id), &config, &size) })
	if err != nil {
		return nil, err
	}
	defer C.free(unsafe.Pointer(config))
	return C.GoBytes(unsafe.Pointer(config), C.int(size)), nil
}

// Tag makes name a tag of the image ref. An existing tag moves.
func (s *Store) Tag(ref, name string) error {
	var a arguments
	defer a.free()
	cRef, cName := a.string(ref), a.string(name)
	return s.call(&a, func() C.int { return C.lamina_tag(s.c, cRef, cName) })
}

// Tags gives the sorted tags of an image, or of all images whose top is a layer.
func (s *Store) Tags(id uint64) ([]string, error) {
	var list **C.char
	if err := s.call(&arguments{}, func() C.int { return C.lamina_get_tags(s.c, C.uint64_t(id), &list) }); err != nil {
		return nil, err
	}
	defer C.free(unsafe.Pointer(list))
	return goStrings(list), nil
}
