// SPDX-License-Identifier: Apache-2.0

package tests

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"lamina"
)

var background = context.Background()

// must is for steps that a test builds on. Its panic names the line.
func must[T any](value T, err error) T {
	ok(err)
	return value
}

func ok(err error) {
	if err != nil {
		panic(err)
	}
}

func equal(t *testing.T, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v, want %#v", got, want)
	}
}

func errorOf[T any](_ T, err error) error {
	return err
}

func is(t *testing.T, err error, targets ...error) {
	t.Helper()
	for _, target := range targets {
		if !errors.Is(err, target) {
			t.Errorf("the error %q is not %q", err, target)
		}
	}
}

func open(t *testing.T) *lamina.Store {
	store := must(lamina.Open(filepath.Join(t.TempDir(), "store"), nil))
	t.Cleanup(func() {
		store.Close()
	})
	return store
}

// makeTar has the file "data".
func makeTar(data []byte) []byte {
	var buffer bytes.Buffer
	archive := tar.NewWriter(&buffer)
	ok(archive.WriteHeader(&tar.Header{Name: "data", Mode: 0o644, Size: int64(len(data))}))
	must(archive.Write(data))
	ok(archive.Close())
	return buffer.Bytes()
}

func digest(data []byte) string {
	return fmt.Sprintf("sha256:%x", sha256.Sum256(data))
}

func importBase(store *lamina.Store, data []byte) *lamina.Layer {
	return must(store.Import(background, bytes.NewReader(makeTar(data)), &lamina.ImportOptions{Tag: "base"}))
}

func together(n int, work func(worker int)) {
	var group sync.WaitGroup
	for worker := 0; worker < n; worker++ {
		group.Add(1)
		go func(worker int) {
			defer group.Done()
			work(worker)
		}(worker)
	}
	group.Wait()
}

func TestLifeOfALayer(t *testing.T) {
	store := open(t)
	base := importBase(store, []byte("old"))
	equal(t, base.ChainID(), digest(makeTar([]byte("old"))))

	layer := must(store.Create("job", "base", &lamina.CreateOptions{
		Labels:    map[string]string{"a": "1", "b": "2"},
		InitFiles: []lamina.InitFile{{Path: "hostname", Mode: syscall.S_IFREG | 0o644, Data: []byte("box")}},
	}))
	ok(store.SetLabels(layer.ID(), map[string]string{"c": ""}, "a"))
	equal(t, must(store.Labels(layer.ID())), map[string]string{"b": "2", "c": ""})
	equal(t, must(store.Labels(base.ID())), map[string]string{})

	mount := must(layer.Mount(nil))
	equal(t, string(must(os.ReadFile(mount.Path()+"/hostname"))), "box")
	ok(os.Rename(mount.Path()+"/data", mount.Path()+"/moved"))
	info := must(store.Stat("job"))
	equal(t, []any{info.ID, info.ParentID, info.Kind.String(), info.Handles, info.Mounts, info.Pinned},
		[]any{layer.ID(), base.ID(), "active", 1, 1, true})
	equal(t, time.Since(info.Created) < time.Hour, true)
	size, _, err := store.Usage(layer.ID())
	equal(t, err == nil && size > 0, true)

	var changes []string
	ok(layer.Diff(background, func(change lamina.Change) error {
		changes = append(changes, fmt.Sprintf("%c %s", change.Kind, change.Path))
		return nil
	}))
	equal(t, changes, []string{"D /data", "A /moved"})

	committed, imageID, err := layer.Commit(background, &lamina.CommitOptions{Tag: "next", Epoch: time.Unix(86400, 0)})
	ok(err)
	ok(store.Tag("next", "also"))
	equal(t, must(store.Tags(imageID)), []string{"also", "next"})
	equal(t, must(store.Image("also")).LayerID, committed.ID())
	equal(t, bytes.Contains(must(store.ImageConfig(imageID)), []byte("1970-01-02")), true)
	equal(t, len(must(store.Images())), 2)
	equal(t, string(must(os.ReadFile(must(committed.Directories()).Lowers[0]+"/moved"))), "old")

	// A failed unmount leaves the mount usable.
	busy := must(os.Open(mount.Path()))
	is(t, mount.Unmount(), syscall.EBUSY)
	is(t, store.Remove("job", nil), syscall.EBUSY)
	busy.Close()
	ok(mount.Unmount())

	for _, handle := range []*lamina.Layer{layer, committed, base} {
		ok(handle.Release())
	}
	for _, ref := range []string{"job", "also", "next", "base"} {
		ok(store.Remove(ref, nil))
	}
	ok(store.Drain())
	equal(t, len(must(store.Layers())), 0)
}

func TestMountOptions(t *testing.T) {
	store := open(t)
	importBase(store, nil)
	target := t.TempDir()
	layer := must(store.Create("job", "base", nil))
	must(layer.Mount(&lamina.MountOptions{Target: target, Persist: true, ReadOnly: true}))
	ok(store.Close())

	must(os.Stat(target + "/data"))
	is(t, os.WriteFile(target+"/new", nil, 0o644), syscall.EROFS)
	store = must(lamina.Open(store.Root(), &lamina.StoreOptions{Existing: true}))
	defer store.Close()
	ok(store.UnmountLasting(layer.ID(), target))
	is(t, errorOf(os.Stat(target+"/data")), fs.ErrNotExist)
}

func TestErrors(t *testing.T) {
	store := open(t)
	must(store.Create("one", "", nil))
	is(t, errorOf(store.Create("one", "", nil)), fs.ErrExist, syscall.EEXIST)
	is(t, errorOf(lamina.Open(t.TempDir()+"/none", &lamina.StoreOptions{Existing: true})), fs.ErrNotExist)
	is(t, errorOf(lamina.Open(store.Root(), &lamina.StoreOptions{Timeout: -1})), syscall.EINVAL)
	is(t, store.Remove("one\x00two", nil), syscall.EINVAL)

	layer, err := store.Get("two")
	var details *lamina.Error
	if !errors.As(err, &details) || details.Errno != syscall.ENOENT || errors.Is(err, fs.ErrExist) || layer != nil {
		t.Errorf("got %v and %#v", layer, err)
	}
	ok(layer.Release())
	must(store.Stat("one"))
}

func TestEachGoroutineGetsItsOwnMessage(t *testing.T) {
	store := open(t)
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(8))
	together(48, func(worker int) {
		for i := 0; i < 1000; i++ {
			name := fmt.Sprintf("missing-%d-%d.", worker, i)
			if _, err := store.Get(name); !strings.Contains(err.Error(), name) {
				t.Errorf("%s got the message %q", name, err)
				return
			}
		}
	})
}

func TestUseAfterTheEnd(t *testing.T) {
	store := open(t)
	released, kept := must(store.Create("released", "", nil)), must(store.Create("kept", "", nil))
	mount := must(kept.Mount(nil))
	ok(released.Release())
	is(t, released.Release(), fs.ErrClosed)
	is(t, errorOf(released.Mount(nil)), fs.ErrClosed)

	// Closing, among goroutines that are at work.
	together(8, func(worker int) {
		for i := 0; ; i++ {
			if worker == 0 && i == 20 {
				ok(store.Close())
			}
			layer, err := store.Create(fmt.Sprint(worker), "", &lamina.CreateOptions{Ephemeral: true, Volatile: true})
			if err == nil {
				err = layer.Release()
			}
			if err != nil {
				is(t, err, fs.ErrClosed)
				return
			}
		}
	})
	for _, err := range []error{mount.Unmount(), errorOf(kept.Mount(nil)), kept.Release(), store.Close()} {
		is(t, err, fs.ErrClosed)
	}
}
