// SPDX-License-Identifier: Apache-2.0

package tests

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"math/rand"
	"net"
	"os"
	"syscall"
	"testing"
	"testing/iotest"

	"lamina"
)

var errBroken = errors.New("broken")

// noise is more than any pipe holds.
func noise() []byte {
	data := make([]byte, 4<<20)
	rand.New(rand.NewSource(1)).Read(data)
	return data
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(data []byte) (int, error) {
	return f(data)
}

func TestBytesComeBack(t *testing.T) {
	store, other := open(t), open(t)
	var exported, saved bytes.Buffer
	ok(importBase(store, noise()).Export(background, &exported, nil))
	equal(t, digest(exported.Bytes()), digest(makeTar(noise())))

	ok(store.Save(background, &saved, []string{"base"}, &lamina.SaveOptions{Zstd: true}))
	path := t.TempDir() + "/archive"
	ok(os.WriteFile(path, saved.Bytes(), 0o600))
	file := must(os.Open(path))
	defer file.Close()

	for _, reader := range []io.Reader{&saved, file} {
		loaded := must(other.Load(background, reader, nil))
		equal(t, []any{len(loaded), loaded[0].ChainID, loaded[0].Digest, loaded[0].Tags},
			[]any{1, digest(exported.Bytes()), must(store.Image("base")).Digest, []string{"base"}})
		ok(other.Remove("base", nil))
	}
}

// A download that fails its checksum gives all its bytes first.
func TestAReadersErrorIsNoEnd(t *testing.T) {
	store := open(t)
	reader := io.MultiReader(bytes.NewReader(makeTar(nil)), iotest.ErrReader(errBroken))
	is(t, errorOf(store.Import(background, reader, nil)), errBroken)
	equal(t, len(must(store.Layers())), 0)

	is(t, errorOf(store.Import(background, bytes.NewReader(noise()), nil)), syscall.EBADMSG)
}

func TestAWritersErrorIsReported(t *testing.T) {
	broken := writerFunc(func([]byte) (int, error) { return 0, errBroken })
	for _, data := range [][]byte{nil, noise()} {
		is(t, importBase(open(t), data).Export(background, broken, nil), errBroken)
	}
}

func TestCancelWithABlockedReader(t *testing.T) {
	store := open(t)
	reader, writer := io.Pipe()
	defer writer.Close()
	ctx, cancel := context.WithCancel(background)
	go func() {
		writer.Write(makeTar(noise())[:3<<20])
		cancel()
	}()
	is(t, errorOf(store.Import(ctx, reader, nil)), context.Canceled, syscall.ECANCELED)
	is(t, errorOf(store.Import(ctx, bytes.NewReader(makeTar(nil)), nil)), context.Canceled)
	equal(t, len(must(store.Layers())), 0)
}

func TestCancelWithABlockedWriter(t *testing.T) {
	for _, data := range [][]byte{nil, noise()} {
		ctx, cancel := context.WithCancel(background)
		unblock := make(chan struct{})
		blocked := writerFunc(func(data []byte) (int, error) {
			cancel()
			<-unblock
			return len(data), nil
		})
		is(t, importBase(open(t), data).Export(ctx, blocked, nil), context.Canceled)
		close(unblock)
	}
}

func TestCallbacks(t *testing.T) {
	store := open(t)
	layer := importBase(store, nil)
	is(t, layer.Diff(background, func(lamina.Change) error { return errBroken }), errBroken)

	// A panic reaches the caller, after the library has undone its work.
	func() {
		defer func() { equal(t, recover(), "in a callback") }()
		options := lamina.ImportOptions{Reports: lamina.Reports{Progress: func(lamina.Progress) {
			must(store.Stat("base"))
			panic("in a callback")
		}}}
		store.Import(background, bytes.NewReader(makeTar(noise())), &options)
	}()
	equal(t, len(must(store.Layers())), 1)
}

func TestRegistry(t *testing.T) {
	store, other := open(t), open(t)
	name := os.Getenv("REGISTRY") + "/app:v1"
	login := lamina.Registry{PlainHTTP: true, Username: "user", Password: "secret"}
	chainID := importBase(store, noise()).ChainID()
	manifest := must(store.Push(background, "base", name, &lamina.PushOptions{Registry: login}))

	is(t, errorOf(other.Pull(background, name, &lamina.PullOptions{Registry: lamina.Registry{PlainHTTP: true}})),
		fs.ErrPermission)

	steps := map[string]bool{}
	reports := lamina.Reports{Progress: func(progress lamina.Progress) { steps[progress.Step] = true }}
	pulled := must(other.Pull(background, name, &lamina.PullOptions{Registry: login, Reports: reports}))
	equal(t, []any{pulled.ChainID, pulled.ManifestDigest, pulled.Tags, steps["download"]},
		[]any{chainID, manifest, []string{name}, true})
}

func TestCancelWithASilentRegistry(t *testing.T) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	ctx, cancel := context.WithCancel(background)
	accepted := make(chan net.Conn, 1)
	go func() {
		accepted <- must(listener.Accept())
		cancel()
	}()
	is(t, errorOf(open(t).Pull(ctx, listener.Addr().String()+"/app", nil)), context.Canceled)
	(<-accepted).Close()
}
