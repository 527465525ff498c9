// SPDX-License-Identifier: Apache-2.0

// Times one snapshotter through containerd's client, and prints the milliseconds of create, mixed and
// remove. Usage: containerd-bench SOCKET SNAPSHOTTER COUNT
package main

import (
	"context"
	"fmt"
	"log"
	"math/rand"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/containerd/containerd"
	"github.com/containerd/containerd/leases"
	"github.com/containerd/containerd/namespaces"
	"github.com/containerd/containerd/snapshots"
)

const workers = 100

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// A batch applies its action to each of its keys, in random order, with its own workers.
type batch struct {
	prefix string
	action func(key string) error
}

func runTogether(batches []batch, count int) {
	var running sync.WaitGroup
	for _, b := range batches {
		keys := make(chan string, count)
		for _, i := range rand.Perm(count) {
			keys <- fmt.Sprint(b.prefix, i)
		}
		close(keys)

		running.Add(workers)
		for i := 0; i < workers; i++ {
			go func(action func(string) error) {
				defer running.Done()
				for key := range keys {
					check(action(key))
				}
			}(b.action)
		}
	}
	running.Wait()
}

func main() {
	if len(os.Args) != 4 {
		log.Fatal("usage: containerd-bench SOCKET SNAPSHOTTER COUNT")
	}
	count, err := strconv.Atoi(os.Args[3])
	check(err)
	client, err := containerd.New(os.Args[1], containerd.WithTimeout(time.Minute))
	check(err)
	ctx := namespaces.WithNamespace(context.Background(), "bench")
	snapshotter := client.SnapshotService(os.Args[2])
	kept := snapshots.WithLabels(map[string]string{"containerd.io/gc.root": "bench"})

	mounts, err := snapshotter.Prepare(ctx, "unpacking", "", kept)
	check(err)
	check(os.WriteFile(filepath.Join(mounts[0].Source, "file"), []byte("content"), 0o644))
	check(snapshotter.Commit(ctx, "base", "unpacking", kept))

	create := func(key string) error {
		_, err := snapshotter.Prepare(ctx, key, "base", kept)
		return err
	}
	remove := func(key string) error { return snapshotter.Remove(ctx, key) }

	// containerd only tells a snapshotter of removals when it collects garbage, which this waits for.
	collectGarbage := func() {
		lease, err := client.LeasesService().Create(ctx, leases.WithRandomID())
		check(err)
		check(client.LeasesService().Delete(ctx, lease, leases.SynchronousDelete))
	}

	for _, phase := range [][]batch{
		{{"first-", create}},
		{{"first-", remove}, {"second-", create}},
		{{"second-", remove}},
	} {
		syscall.Sync()
		began := time.Now()
		runTogether(phase, count)
		collectGarbage()
		fmt.Print(time.Since(began).Milliseconds(), " ")
	}
	fmt.Println()
}
