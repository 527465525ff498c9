// SPDX-License-Identifier: Apache-2.0

// Runs the benchmark's workload on the peer that a build tag selects. Usage: PEER ROOT LAYER
package main

import (
	"encoding/json"
	"fmt"
	"math/rand"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	layers  = 1000
	workers = 100
	lookups = 100000
)

// driver is set by the one peer that is built in.
var driver func()

func main() {
	driver()
}

// Store is what a driver provides. Each function panics on failure.
type Store struct {
	Import func(tar *os.File)
	Create func(name string)
	Lookup func(name string)
	Remove func(name string)
	// Use mounts the layer, calls Touch on the mount and unmounts it.
	Use func(name string)
}

// Must stops the benchmark on an error.
func Must(err error) {
	if err != nil {
		panic(err)
	}
}

// Touch writes one file through a mount, which copies up one directory.
func Touch(mount string) {
	Must(os.WriteFile(mount+"/etc/touched", []byte("x"), 0o644))
}

func names(prefix string) []string {
	all := make([]string, layers)
	for i := range all {
		all[i] = fmt.Sprint(prefix, i)
	}
	return all
}

func start(done *sync.WaitGroup, all []string, step func(string)) {
	next := int64(-1)
	done.Add(workers)
	for w := 0; w < workers; w++ {
		go func() {
			defer done.Done()
			for i := atomic.AddInt64(&next, 1); i < layers; i = atomic.AddInt64(&next, 1) {
				step(all[i])
			}
		}()
	}
}

// Run prints each phase's milliseconds as one JSON object.
func Run(store Store, tarPath string) {
	took := map[string]float64{}
	phase := func(name string, work func(*sync.WaitGroup)) {
		var done sync.WaitGroup
		syscall.Sync()
		began := time.Now()
		work(&done)
		done.Wait()
		took[name] = float64(time.Since(began).Microseconds()) / 1000
	}

	tar, err := os.Open(tarPath)
	Must(err)
	first, second, third := names("first-"), names("second-"), names("third-")

	phase("import", func(*sync.WaitGroup) { store.Import(tar) })
	if os.Getenv("BENCH_ONLY_IMPORT") != "" {
		Must(json.NewEncoder(os.Stdout).Encode(took))
		return
	}
	phase("create", func(done *sync.WaitGroup) { start(done, first, store.Create) })
	phase("lookup", func(*sync.WaitGroup) {
		for i := 0; i < lookups; i++ {
			store.Lookup(first[i%layers])
		}
	})
	rand.Shuffle(layers, func(i, j int) { first[i], first[j] = first[j], first[i] })
	phase("mixed", func(done *sync.WaitGroup) {
		start(done, first, store.Remove)
		start(done, second, store.Create)
	})
	phase("remove", func(done *sync.WaitGroup) { start(done, second, store.Remove) })
	phase("cycle", func(done *sync.WaitGroup) {
		start(done, third, func(name string) {
			store.Create(name)
			store.Use(name)
			store.Remove(name)
		})
	})
	var prepared sync.WaitGroup
	fourth := names("fourth-")
	start(&prepared, fourth, func(name string) {
		store.Create(name)
		store.Use(name)
	})
	prepared.Wait()
	phase("remove-used", func(done *sync.WaitGroup) { start(done, fourth, store.Remove) })
	Must(json.NewEncoder(os.Stdout).Encode(took))
}
