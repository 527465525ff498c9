// SPDX-License-Identifier: Apache-2.0

package lamina

// #include <lamina.h>
import "C"

import (
	"context"
	"io"
	"time"
)

// ChangeKind is the letter that docker diff prints.
type ChangeKind rune

const (
	Added   ChangeKind = C.LAMINA_CHANGE_ADDED
	Changed ChangeKind = C.LAMINA_CHANGE_CHANGED
	Deleted ChangeKind = C.LAMINA_CHANGE_DELETED
)

// Change is one difference between a layer and its parent.
type Change struct {
	Kind ChangeKind
	Path string // starts with a slash; any bytes
	Mode uint32 // as in syscall.Stat_t
}

// Diff visits each change, by name, until visit returns an error.
func (l *Layer) Diff(ctx context.Context, visit func(Change) error) error {
	j := newJob(ctx, Reports{})
	defer j.free()
	j.visit = visit
	return j.run(l, func() C.int { return C.lamina_diff(l.c, nil, onChange, j.userdata) })
}

func (a *arguments) epoch(latest time.Time) C.uint64_t {
	if latest.IsZero() {
		return 0
	}
	if latest.Unix() < 0 {
		a.refuse("the time %v is before 1970", latest)
	}
	return C.uint64_t(latest.Unix())
}

// ExportOptions are for [Layer.Export].
type ExportOptions struct {
	Reports
	Epoch time.Time // the latest time that a file can have; the default is $SOURCE_DATE_EPOCH
}

// Export writes the layer's tar, uncompressed: for an imported layer, the very bytes that were imported.
func (l *Layer) Export(ctx context.Context, writer io.Writer, options *ExportOptions) error {
	o := orZero(options)
	j := newJob(ctx, o.Reports)
	defer j.free()
	c := C.struct_lamina_export_layer_options{
		struct_size:       C.sizeof_struct_lamina_export_layer_options,
		flags:             flag(!o.Epoch.IsZero(), C.LAMINA_EXPORT_LAYER_EPOCH),
		source_date_epoch: j.epoch(o.Epoch),
		progress:          onProgress, warning: onWarning, userdata: j.userdata,
	}
	return j.runWriting(l, writer, func(fd C.int) C.int { return C.lamina_export_layer(l.c, fd, &c) })
}

// CommitOptions are for [Layer.Commit].
type CommitOptions struct {
	Reports
	Tag     string    // names the image
	Comment string    // for the image's history
	Flatten bool      // squash the whole stack into one layer
	Epoch   time.Time // as for an export, and the image's time
}

// Commit makes a committed layer of the changes, and an image of it. The layer stays as it is.
func (l *Layer) Commit(ctx context.Context, options *CommitOptions) (committed *Layer, imageID uint64, err error) {
	o := orZero(options)
	j := newJob(ctx, o.Reports)
	defer j.free()
	c := C.struct_lamina_commit_options{
		struct_size:       C.sizeof_struct_lamina_commit_options,
		flags:             flag(!o.Epoch.IsZero(), C.LAMINA_COMMIT_EPOCH) | flag(o.Flatten, C.LAMINA_COMMIT_FLATTEN),
		tag:               j.optional(o.Tag),
		comment:           j.optional(o.Comment),
		source_date_epoch: j.epoch(o.Epoch),
		progress:          onProgress, warning: onWarning, userdata: j.userdata,
	}

	var id C.uint64_t
	layer := Layer{store: l.store}
	committed, err = layer.orNil(j.run(l, layer.from(func(ret **C.lamina_layer) C.int {
		return C.lamina_commit(l.c, &c, ret, &id)
	})))
	return committed, uint64(id), err
}
