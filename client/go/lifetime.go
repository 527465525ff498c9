// SPDX-License-Identifier: Apache-2.0

package lamina

import (
	"io/fs"
	"sync"
)

// lifetime keeps a C object from being used after it is freed, or freed while it is used. Unlike with a
// sync.RWMutex, a callback may use the object again while another goroutine waits to free it.
type lifetime struct {
	ending sync.Mutex // held by the one goroutine that is freeing
	mutex  sync.Mutex
	ended  bool
	users  sync.WaitGroup
}

func (l *lifetime) setEnded(ended bool) (was bool) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	was, l.ended = l.ended, ended
	return was
}

func (l *lifetime) during(use func() error) error {
	l.mutex.Lock()
	if l.ended {
		l.mutex.Unlock()
		return fs.ErrClosed
	}
	l.users.Add(1)
	l.mutex.Unlock()

	defer l.users.Done()
	return use()
}

// end calls free once no goroutine uses the object. If free did not free it, it can be used again.
func (l *lifetime) end(free func() (freed bool, err error)) error {
	l.ending.Lock()
	defer l.ending.Unlock()

	if l.setEnded(true) {
		return fs.ErrClosed
	}
	l.users.Wait()
	freed, err := free()
	l.setEnded(freed)
	return err
}
