// SPDX-License-Identifier: Apache-2.0

package lamina

// #include <lamina.h>
import "C"

import (
	"runtime"
	"syscall"
)

// Error is a failure of the library.
type Error struct {
	Errno   syscall.Errno
	Message string // what failed, on what, and why
	cause   error  // why the call was cancelled
}

func (e *Error) Error() string {
	return e.Message
}

// Is matches the errno, and what the errno matches.
func (e *Error) Is(target error) bool {
	return target == e.Errno || e.Errno.Is(target)
}

// Unwrap gives what cancelled the call: the error of its context, reader, writer or callback. Otherwise it
// gives the errno.
func (e *Error) Unwrap() error {
	if e.cause != nil {
		return e.cause
	}
	return e.Errno
}

func cancelled(cause error) error {
	return &Error{syscall.ECANCELED, "cancelled: " + cause.Error(), cause}
}

// checked runs one function of the library. Its message belongs to the thread, so the goroutine must neither
// move nor share that thread before it has the text.
func checked(function func() C.int) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	if result := function(); result < 0 {
		return &Error{Errno: syscall.Errno(-result), Message: C.GoString(C.lamina_last_error())}
	}
	return nil
}
