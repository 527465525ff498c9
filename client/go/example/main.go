// SPDX-License-Identifier: Apache-2.0

// Runs a command in a throwaway layer on an image, and commits what it changed:
//
//	example IMAGE TAG COMMAND...
//
// The image is pulled if the store lacks it. Ctrl-C stops any step, and leaves nothing behind.
package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"lamina"
)

func build(ctx context.Context, image, tag string, command []string) error {
	store, err := lamina.Open("", nil)
	if err != nil {
		return err
	}
	defer store.Close() // also releases the layers and ends the mount

	if _, err = store.Image(image); errors.Is(err, fs.ErrNotExist) {
		_, err = store.Pull(ctx, image, nil)
	}
	if err != nil {
		return err
	}

	name := fmt.Sprint("build-", os.Getpid())
	layer, err := store.Create(name, image, &lamina.CreateOptions{Ephemeral: true, Volatile: true})
	if err != nil {
		return err
	}
	mount, err := layer.Mount(nil)
	if err != nil {
		return err
	}

	job := exec.CommandContext(ctx, command[0], command[1:]...)
	job.Dir, job.Stdout, job.Stderr = "/", os.Stdout, os.Stderr
	job.SysProcAttr = &syscall.SysProcAttr{Chroot: mount.Path()}
	if err := job.Run(); err != nil {
		return err
	}

	err = layer.Diff(ctx, func(change lamina.Change) error {
		_, err := fmt.Printf("%c %q\n", change.Kind, change.Path)
		return err
	})
	if err != nil {
		return err
	}
	_, _, err = layer.Commit(ctx, &lamina.CommitOptions{Tag: tag})
	return err
}

func main() {
	if len(os.Args) < 4 {
		log.Fatal("usage: example IMAGE TAG /PATH/IN/IMAGE [ARGUMENT...]")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if err := build(ctx, os.Args[1], os.Args[2], os.Args[3:]); err != nil {
		log.Fatal(err)
	}
}
