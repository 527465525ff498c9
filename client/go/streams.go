// SPDX-License-Identifier: Apache-2.0

package lamina

import "C"

import (
	"io"
	"os"
	"runtime"
	"time"
)

// How long a call that has ended waits for a Read or a Write in progress. Nothing can interrupt one.
const blockedAfter = 100 * time.Millisecond

func awaitCopy(copied <-chan struct{}) {
	timer := time.NewTimer(blockedAfter)
	defer timer.Stop()
	select {
	case <-copied:
	case <-timer.C:
	}
}

// runReading gives the library a descriptor for what the reader holds.
func (j *job) runReading(owner caller, reader io.Reader, function func(fd C.int) C.int) error {
	// In a file the library can seek, and unpack an archive's layers in parallel.
	if file, ok := reader.(*os.File); ok {
		if info, err := file.Stat(); err == nil && (info.Mode().IsRegular() || info.IsDir()) {
			defer runtime.KeepAlive(file)
			return j.run(owner, func() C.int { return function(C.int(file.Fd())) })
		}
	}

	output, input, err := os.Pipe()
	if err != nil {
		return err
	}
	copied := make(chan struct{})
	defer awaitCopy(copied)
	defer input.Close()
	defer output.Close()

	go func() {
		defer close(copied)
		// After a failure the pipe stays open, or the library would take the part for the whole.
		if _, err := io.Copy(input, reader); err != nil {
			j.fail(err)
		} else {
			input.Close()
		}
	}()
	return j.run(owner, func() C.int { return function(C.int(output.Fd())) })
}

// runWriting gives the library a descriptor that leads to the writer.
func (j *job) runWriting(owner caller, writer io.Writer, function func(fd C.int) C.int) error {
	output, input, err := os.Pipe()
	if err != nil {
		return err
	}
	copied := make(chan struct{})
	defer awaitCopy(copied)
	defer output.Close() // not sooner, or the library would get SIGPIPE
	defer input.Close()

	var copyErr error
	go func() {
		defer close(copied)
		if _, copyErr = io.Copy(writer, output); copyErr != nil {
			j.fail(copyErr)
		}
	}()
	if err := j.run(owner, func() C.int { return function(C.int(input.Fd())) }); err != nil {
		return err
	}

	input.Close()
	select {
	case <-copied:
		if copyErr != nil {
			return cancelled(copyErr)
		}
		return nil
	case <-j.ctx.Done():
		return cancelled(j.ctx.Err())
	}
}
