package link_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"ndfs/internal/testkit"
	"ndfs/internal/testkit/lights3"
)

const (
	streams     = 32
	limitPrefix = "limit-"
)

// Each limit is plain ranged GETs, which differ in where the bytes go.
var (
	linkLimit   = limit("link", intoBuffers)
	memoryLimit = limit("memory", intoMemory)
	fileLimit   = limit("file", intoFile)
)

// limit tries one request for each stream, and three. The faster way counts.
func limit(name string, fetch func(t *turn, requests int64)) rivals {
	r := rivals{title: "the " + name + " limit"}
	for _, requests := range []int64{streams, 3 * streams} {
		r.contenders = append(r.contenders, contender{fmt.Sprintf("%s%s-%d", limitPrefix, name, requests), func(t *turn) { fetch(t, requests) }})
	}
	return r
}

// receiver takes as many bytes of a reply as fit its stream's buffer. They belong at offset.
type receiver func(body io.Reader, offset int64, buffer []byte) error

func intoBuffers(t *turn, requests int64) {
	t.gets(requests, func(body io.Reader, _ int64, buffer []byte) error {
		_, err := io.ReadFull(body, buffer)
		return err
	})
}

func intoMemory(t *turn, requests int64) {
	memory, free := testkit.NewMemory(t.b, t.size)
	defer free()
	t.gets(requests, func(body io.Reader, offset int64, buffer []byte) error {
		_, err := io.ReadFull(body, memory[offset:][:len(buffer)])
		return err
	})
	t.compare(bytes.NewReader(memory))
}

func intoFile(t *turn, requests int64) {
	file, err := os.Create(filepath.Join(t.scratch, t.name))
	testkit.Must(t.b, err)
	defer file.Close()
	testkit.Must(t.b, unix.Fallocate(int(file.Fd()), 0, 0, t.size))
	t.gets(requests, func(body io.Reader, offset int64, buffer []byte) error {
		_, err := io.ReadFull(body, buffer)
		if err == nil {
			_, err = file.WriteAt(buffer, offset)
		}
		return err
	})
	t.compare(file)
}

// gets measures fetching the checkpoint on new connections, in about so many equal requests.
func (t *turn) gets(requests int64, receive receiver) {
	const bufferSize = 512 << 10
	// Whole buffers keep the writes to a file aligned.
	length := (t.size/requests/bufferSize + 1) * bufferSize
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: streams}}
	defer client.CloseIdleConnections()
	get := func(start, end int64, buffer []byte) error {
		request, err := http.NewRequestWithContext(t.ctx, http.MethodGet, t.server.Endpoint()+"/"+lights3.Bucket+"/"+t.key(), nil)
		if err != nil {
			return err
		}
		request.Header.Set("Range", fmt.Sprintf("bytes=%d-%d", start, end-1))
		reply, err := client.Do(request)
		if err != nil {
			return err
		}
		defer reply.Body.Close()
		if reply.StatusCode != http.StatusPartialContent {
			return fmt.Errorf("GET %s: %s", request.URL, reply.Status)
		}
		for ; start < end && err == nil; start += bufferSize {
			err = receive(reply.Body, start, buffer[:min(bufferSize, end-start)])
		}
		return err
	}
	buffers := bytes.Repeat([]byte{1}, streams*bufferSize) // touched already
	t.measure(func() time.Duration {
		return testkit.Timed(func() {
			var all errgroup.Group
			var next atomic.Int64
			for buffer := range slices.Chunk(buffers, bufferSize) {
				all.Go(func() (err error) {
					for err == nil {
						start := next.Add(length) - length
						if start >= t.size {
							break
						}
						err = get(start, min(start+length, t.size), buffer)
					}
					return err
				})
			}
			testkit.Must(t.b, all.Wait())
		})
	})
}
