// SPDX-License-Identifier: Apache-2.0

package lamina

// #include <lamina.h>
import "C"

import (
	"context"
	"time"
)

// Registry says how to reach a registry.
type Registry struct {
	PlainHTTP          bool
	NoConfig           bool   // ignore the user's logins, keys and mirrors
	Username, Password string // in place of the logins in files and credential helpers
	AuthFile, CAFile   string
	Mirrors            []string      // "[REGISTRY=]URL" each; nil is $LAMINA_MIRRORS
	Attempts           uint          // for each request, the first included
	Timeout            time.Duration // how long a connection may stay silent
}

func (a *arguments) registry(r Registry) *C.struct_lamina_registry_options {
	return array(a, []C.struct_lamina_registry_options{{
		struct_size:  C.sizeof_struct_lamina_registry_options,
		flags:        flag(r.PlainHTTP, C.LAMINA_REGISTRY_PLAIN_HTTP) | flag(r.NoConfig, C.LAMINA_REGISTRY_NO_CONFIG),
		username:     a.optional(r.Username),
		password:     a.optional(r.Password),
		auth_file:    a.optional(r.AuthFile),
		ca_file:      a.optional(r.CAFile),
		mirrors:      a.strings(r.Mirrors),
		attempts:     C.uint64_t(r.Attempts),
		timeout_usec: a.duration(r.Timeout),
	}})
}

// PullOptions are for [Store.Pull].
type PullOptions struct {
	Reports
	Registry Registry
	Tag      string // one more tag, beside the image's full name
	Platform string // OS/ARCHITECTURE[/VARIANT]; the default is this machine's
	Labels   map[string]string
	MaxSize  uint64
	NoSync   bool
	Whole    bool // download all of a zstd:chunked layer, not just new files
}

// Pull downloads what the store lacks of [REGISTRY/]REPOSITORY[:TAG][@DIGEST], and tags the image.
func (s *Store) Pull(ctx context.Context, image string, options *PullOptions) (Loaded, error) {
	o := orZero(options)
	j := newJob(ctx, o.Reports)
	defer j.free()
	c := C.struct_lamina_pull_options{
		struct_size: C.sizeof_struct_lamina_pull_options,
		flags:       flag(o.NoSync, C.LAMINA_PULL_NO_SYNC) | flag(o.Whole, C.LAMINA_PULL_WHOLE),
		registry:    j.registry(o.Registry),
		tag:         j.optional(o.Tag),
		platform:    j.optional(o.Platform),
		max_size:    C.uint64_t(o.MaxSize),
		loaded:      onLoaded, progress: onProgress, warning: onWarning, userdata: j.userdata,
	}
	c.labels, c.n_labels = j.labels(o.Labels)
	cImage := j.string(image)

	if err := j.run(s, func() C.int { return C.lamina_pull(s.c, cImage, &c, nil) }); err != nil {
		return Loaded{}, err
	}
	return j.loaded[0], nil
}

// PushOptions are for [Store.Push].
type PushOptions struct {
	Reports
	Registry Registry
	Zstd     bool // compress new blobs with zstd, not gzip
	Chunked  bool // use zstd:chunked, which can be pulled in part
}

// Push uploads what the registry lacks of ref, and gives the manifest's digest. The image "" is ref's own tag.
func (s *Store) Push(ctx context.Context, ref, image string, options *PushOptions) (string, error) {
	o := orZero(options)
	j := newJob(ctx, o.Reports)
	defer j.free()
	c := C.struct_lamina_push_options{
		struct_size: C.sizeof_struct_lamina_push_options,
		flags:       flag(o.Zstd, C.LAMINA_PUSH_ZSTD) | flag(o.Chunked, C.LAMINA_PUSH_ZSTD_CHUNKED),
		registry:    j.registry(o.Registry),
		progress:    onProgress, warning: onWarning, userdata: j.userdata,
	}
	cRef, cImage := j.string(ref), j.optional(image)

	var digest [C.LAMINA_DIGEST_SIZE]C.char
	err := j.run(s, func() C.int { return C.lamina_push(s.c, cRef, cImage, &c, &digest[0]) })
	return C.GoString(&digest[0]), err
}
