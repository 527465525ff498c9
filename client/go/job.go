// SPDX-License-Identifier: Apache-2.0

package lamina

/*
#include <lamina.h>

extern int laminaGoProgress(void *, struct lamina_progress *);
extern void laminaGoWarning(void *, char *);
extern void laminaGoLoaded(void *, struct lamina_loaded *);
extern int laminaGoChange(void *, struct lamina_change *);
*/
import "C"

import (
	"context"
	"errors"
	"fmt"
	"runtime/cgo"
	"sync"
	"syscall"
	"unsafe"
)

// Progress is one report of a slow call.
type Progress struct {
	Step    string // one word, such as "unpack", "wait" or "download"
	Subject string // usually a digest; may be empty
	Done    uint64 // bytes so far
	Total   uint64 // 0 where unknown

	// Of a pull, so far, over all its layers' blobs: bytes that it received, and that it did not need.
	DownloadedBytes, SparedBytes uint64
}

// Reports has the functions that hear from a slow call. They run on any goroutine, but one at a time.
type Reports struct {
	Progress func(Progress)
	Warning  func(message string)
}

var (
	onProgress = C.lamina_progress_fn(C.laminaGoProgress)
	onWarning  = C.lamina_warning_fn(C.laminaGoWarning)
	onLoaded   = C.lamina_loaded_fn(C.laminaGoLoaded)
	onChange   = C.lamina_change_fn(C.laminaGoChange)
)

// job is a call that calls back. The library asks its progress callback several times a second whether to go
// on, and that is how a context cancels it.
type job struct {
	arguments
	userdata unsafe.Pointer // a cgo.Handle of the job
	ctx      context.Context
	reports  Reports
	visit    func(Change) error
	loaded   []Loaded

	mutex    sync.Mutex // also orders the callbacks for the race detector, which cannot see C's locks
	failure  error
	panicked any
}

func newJob(ctx context.Context, reports Reports) *job {
	j := &job{ctx: ctx, reports: reports}
	j.userdata = unsafe.Pointer(array(&j.arguments, []cgo.Handle{cgo.NewHandle(j)}))
	return j
}

func (j *job) free() {
	(*cgo.Handle)(j.userdata).Delete()
	j.arguments.free()
}

// fail cancels the job, unless err is nil, and gives the first reason to cancel it.
func (j *job) fail(err error) error {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	return j.failLocked(err)
}

func (j *job) failLocked(err error) error {
	if j.failure == nil {
		j.failure = err
	}
	if j.failure == nil {
		j.failure = j.ctx.Err()
	}
	return j.failure
}

// caller is a Store or a Layer.
type caller interface {
	call(*arguments, func() C.int) error
}

func (j *job) run(owner caller, function func() C.int) error {
	if cause := j.fail(nil); cause != nil {
		return cancelled(cause)
	}

	err := owner.call(&j.arguments, function)
	cause := j.fail(nil)
	if j.panicked != nil {
		panic(j.panicked)
	}
	if cause != nil && errors.Is(err, syscall.ECANCELED) {
		return cancelled(cause)
	}
	return err
}

// callBack returns non-zero to cancel. A panic must not unwind the library's frames, which hold locks, so it
// cancels the job, and is raised again once the call has returned.
func callBack(userdata unsafe.Pointer, callback func(*job) error) (cancel C.int) {
	j := (*cgo.Handle)(userdata).Value().(*job)
	j.mutex.Lock()
	defer j.mutex.Unlock()
	defer func() {
		if value := recover(); value != nil {
			j.panicked, cancel = value, 1
			j.failLocked(fmt.Errorf("panic: %v", value))
		}
	}()

	if j.failLocked(callback(j)) != nil {
		return 1
	}
	return 0
}

//export laminaGoProgress
func laminaGoProgress(userdata unsafe.Pointer, c *C.struct_lamina_progress) C.int {
	return callBack(userdata, func(j *job) error {
		if j.reports.Progress != nil {
			j.reports.Progress(Progress{
				C.GoString(c.step), C.GoString(c.subject), uint64(c.done), uint64(c.total),
				uint64(c.downloaded_bytes), uint64(c.spared_bytes),
			})
		}
		return nil
	})
}

//export laminaGoWarning
func laminaGoWarning(userdata unsafe.Pointer, message *C.char) {
	callBack(userdata, func(j *job) error {
		if j.reports.Warning != nil {
			j.reports.Warning(C.GoString(message))
		}
		return nil
	})
}

//export laminaGoLoaded
func laminaGoLoaded(userdata unsafe.Pointer, c *C.struct_lamina_loaded) {
	callBack(userdata, func(j *job) error {
		j.loaded = append(j.loaded, Loaded{
			ImageID:        uint64(c.image_id),
			LayerID:        uint64(c.layer_id),
			ChainID:        C.GoString(c.chain_id),
			Digest:         C.GoString(c.digest),
			ManifestDigest: C.GoString(c.manifest_digest),
			Tags:           goStrings(c.tags),

			DownloadedBytes: uint64(c.downloaded_bytes),
			SparedBytes:     uint64(c.spared_bytes),
		})
		return nil
	})
}

//export laminaGoChange
func laminaGoChange(userdata unsafe.Pointer, c *C.struct_lamina_change) C.int {
	return callBack(userdata, func(j *job) error {
		return j.visit(Change{ChangeKind(c.kind), C.GoString(c.path), uint32(c.mode)})
	})
}
