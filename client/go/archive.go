// SPDX-License-Identifier: Apache-2.0

package lamina

// #include <lamina.h>
import "C"

import (
	"context"
	"io"
)

// ImportOptions are for [Store.Import].
type ImportOptions struct {
	Reports
	Parent    string // a ref of an imported layer; "" for a base layer
	Tag       string // names an image of the result
	Labels    map[string]string
	DiffID    string // EBADMSG if the tar's differs; if the store has the layer, the tar is not needed
	MaxSize   uint64 // EFBIG past this many unpacked bytes
	NoSync    bool   // do not flush it; it is verified after a reboot
	Ephemeral bool   // it goes with its last handle, child or image
}

// Import makes a committed layer of a tar, plain or compressed.
//
// An error of the reader cancels the call, so that a part is never taken for the whole. If a Read is blocked
// when the call ends, it is left to return by itself, and is the last. The same holds for every reader and
// writer in this package.
func (s *Store) Import(ctx context.Context, reader io.Reader, options *ImportOptions) (*Layer, error) {
	o := orZero(options)
	j := newJob(ctx, o.Reports)
	defer j.free()
	c := C.struct_lamina_import_options{
		struct_size: C.sizeof_struct_lamina_import_options,
		flags:       flag(o.NoSync, C.LAMINA_IMPORT_NO_SYNC) | flag(o.Ephemeral, C.LAMINA_IMPORT_EPHEMERAL),
		parent:      j.optional(o.Parent),
		tag:         j.optional(o.Tag),
		diff_id:     j.optional(o.DiffID),
		max_size:    C.uint64_t(o.MaxSize),
		progress:    onProgress, warning: onWarning, userdata: j.userdata,
	}
	c.labels, c.n_labels = j.labels(o.Labels)

	layer := Layer{store: s}
	return layer.orNil(j.runReading(s, reader, func(fd C.int) C.int {
		return layer.from(func(ret **C.lamina_layer) C.int { return C.lamina_import(s.c, fd, &c, ret) })()
	}))
}

// Loaded is an image that has been loaded or pulled.
type Loaded struct {
	ImageID, LayerID       uint64 // the second is 0 for an image with no layers
	ChainID                string // of the top layer
	Digest, ManifestDigest string // the first is the config's
	Tags                   []string

	DownloadedBytes, SparedBytes uint64 // as in [Progress]
}

// LoadOptions are for [Store.Load].
type LoadOptions struct {
	Reports
	Tag      string // one more tag, for an archive of one image
	Image    string // load only the image that has this name in the archive
	Platform string // OS/ARCHITECTURE[/VARIANT]; the default is this machine's
	Labels   map[string]string
	MaxSize  uint64
	NoSync   bool
}

// Load imports the images of an OCI layout or a docker archive. The reader may also be an open directory.
func (s *Store) Load(ctx context.Context, reader io.Reader, options *LoadOptions) ([]Loaded, error) {
	o := orZero(options)
	j := newJob(ctx, o.Reports)
	defer j.free()
	c := C.struct_lamina_load_options{
		struct_size: C.sizeof_struct_lamina_load_options,
		flags:       C.LAMINA_LOAD_AS_IMAGE | flag(o.NoSync, C.LAMINA_LOAD_NO_SYNC),
		tag:         j.optional(o.Tag),
		image:       j.optional(o.Image),
		platform:    j.optional(o.Platform),
		max_size:    C.uint64_t(o.MaxSize),
		loaded:      onLoaded, progress: onProgress, warning: onWarning, userdata: j.userdata,
	}
	c.labels, c.n_labels = j.labels(o.Labels)

	err := j.runReading(s, reader, func(fd C.int) C.int { return C.lamina_load(s.c, fd, &c) })
	return j.loaded, err
}

// SaveOptions are for [Store.Save].
type SaveOptions struct {
	Reports
	Docker     bool // add the manifest.json that docker load reads
	Gzip, Zstd bool // compress all that is written, with one of these
}

// Save writes images as a tar of an OCI layout.
func (s *Store) Save(ctx context.Context, writer io.Writer, refs []string, options *SaveOptions) error {
	o := orZero(options)
	j := newJob(ctx, o.Reports)
	defer j.free()
	c := C.struct_lamina_save_options{
		struct_size: C.sizeof_struct_lamina_save_options,
		flags: flag(o.Docker, C.LAMINA_SAVE_DOCKER) | flag(o.Gzip, C.LAMINA_SAVE_GZIP) |
			flag(o.Zstd, C.LAMINA_SAVE_ZSTD),
		progress: onProgress, warning: onWarning, userdata: j.userdata,
	}
	cRefs := j.strings(refs)
	return j.runWriting(s, writer, func(fd C.int) C.int { return C.lamina_save(s.c, cRefs, fd, &c) })
}
