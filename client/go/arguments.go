// SPDX-License-Identifier: Apache-2.0

package lamina

// #include <lamina.h>
// #include <stdlib.h>
import "C"

import (
	"fmt"
	"strings"
	"syscall"
	"time"
	"unsafe"
)

// arguments holds one call's strings and arrays in C's memory, since a struct that is passed to C may not
// point into Go's. It also remembers a value that C cannot take.
type arguments struct {
	blocks []unsafe.Pointer
	err    error
}

func (a *arguments) free() {
	for _, block := range a.blocks {
		C.free(block)
	}
}

func (a *arguments) refuse(format string, values ...any) {
	a.err = &Error{Errno: syscall.EINVAL, Message: fmt.Sprintf(format, values...)}
}

func (a *arguments) call(function func() C.int) error {
	if a.err != nil {
		return a.err
	}
	return checked(function)
}

func (a *arguments) bytes(data []byte) unsafe.Pointer {
	block := C.CBytes(data)
	a.blocks = append(a.blocks, block)
	return block
}

// string refuses a NUL, at which C would cut the text, so that one name would stand for another. The
// message leaves out the text, which may be a password.
func (a *arguments) string(text string) *C.char {
	if strings.ContainsRune(text, 0) {
		a.refuse("an argument has a NUL byte")
	}
	return (*C.char)(a.bytes(append([]byte(text), 0)))
}

// optional gives NULL for "".
func (a *arguments) optional(text string) *C.char {
	if text == "" {
		return nil
	}
	return a.string(text)
}

// strings gives a NULL-terminated list, or NULL for nil.
func (a *arguments) strings(texts []string) **C.char {
	if texts == nil {
		return nil
	}
	list := make([]*C.char, len(texts)+1)
	for i, text := range texts {
		list[i] = a.string(text)
	}
	return array(a, list)
}

func (a *arguments) labelList(labels map[string]string) (list []C.struct_lamina_label) {
	for key, value := range labels {
		list = append(list, C.struct_lamina_label{key: a.string(key), value: a.string(value)})
	}
	return list
}

func (a *arguments) labels(labels map[string]string) (*C.struct_lamina_label, C.size_t) {
	return array(a, a.labelList(labels)), C.size_t(len(labels))
}

// duration rounds up, since 0 stands for a default.
func (a *arguments) duration(duration time.Duration) C.uint64_t {
	if duration < 0 {
		a.refuse("the duration %v is negative", duration)
	}
	return (C.uint64_t(duration) + 999) / 1000
}

func array[T any](a *arguments, items []T) *T {
	if len(items) == 0 {
		return nil
	}
	size := len(items) * int(unsafe.Sizeof(items[0]))
	return (*T)(a.bytes(unsafe.Slice((*byte)(unsafe.Pointer(&items[0])), size)))
}

func flag(wanted bool, bit C.uint64_t) C.uint64_t {
	if wanted {
		return bit
	}
	return 0
}

func orZero[T any](options *T) (value T) {
	if options != nil {
		value = *options
	}
	return value
}

func goStrings(list **C.char) (texts []string) {
	for ; *list != nil; list = (**C.char)(unsafe.Add(unsafe.Pointer(list), unsafe.Sizeof(*list))) {
		texts = append(texts, C.GoString(*list))
	}
	return texts
}

func goTime(usec C.uint64_t) time.Time {
	if usec == 0 {
		return time.Time{}
	}
	return time.UnixMicro(int64(usec))
}
