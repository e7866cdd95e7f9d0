package formattest

import (
	"archive/zip"
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"io"
	"slices"
)

// HollowSize is the size of the file that OverLimit parses.
const HollowSize = 1 << 40

// hollowFile holds zeros between a head and a tail.
type hollowFile struct{ head, tail []byte }

func (f hollowFile) ReadAt(p []byte, off int64) (int, error) {
	n := int(max(0, min(int64(len(p)), HollowSize-off)))
	clear(p[:n])
	if off < int64(len(f.head)) {
		copy(p[:n], f.head[off:])
	}
	if gap := HollowSize - int64(len(f.tail)) - off; n > 0 && gap < int64(n) {
		copy(p[max(gap, 0):n], f.tail[max(-gap, 0):])
	}
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

var errOutage = errors.New("the store is down")

// faultyFile fails every read after the first few.
type faultyFile struct {
	io.ReaderAt
	sound int
}

func (f *faultyFile) ReadAt(p []byte, off int64) (int, error) {
	if f.sound--; f.sound < 0 {
		return 0, errOutage
	}
	return f.ReaderAt.ReadAt(p, off)
}

const remoteBlock = 16 << 10

// Remote counts what a file would cost behind the cache. Whatever has been
// announced arrives with the next read that has to wait.
type Remote struct {
	io.ReaderAt
	RoundTrips int

	announced []int64
	held      map[int64]bool
}

// Fetched returns how many bytes have arrived.
func (r *Remote) Fetched() int64 { return int64(len(r.held)) * remoteBlock }

// WillNeed implements format.Prefetcher.
func (r *Remote) WillNeed(off, n int64) {
	for block := off / remoteBlock; block*remoteBlock < off+n; block++ {
		r.announced = append(r.announced, block)
	}
}

// ReadAt implements io.ReaderAt.
func (r *Remote) ReadAt(p []byte, off int64) (int, error) {
	if r.held == nil {
		r.held = map[int64]bool{}
	}
	for block := off / remoteBlock; block*remoteBlock < off+int64(len(p)); block++ {
		if !r.held[block] {
			r.RoundTrips++
			r.WillNeed(off, int64(len(p)))
			for _, arrived := range r.announced {
				r.held[arrived] = true
			}
			r.announced = nil
		}
	}
	return r.ReaderAt.ReadAt(p, off)
}

// Pack joins strings, byte slices and numbers of fixed size, in the given order.
func Pack(order binary.ByteOrder, fields ...any) (data []byte) {
	for _, field := range fields {
		if text, ok := field.(string); ok {
			field = []byte(text)
		}
		var err error
		if data, err = binary.Append(data, order, field); err != nil {
			panic(err)
		}
	}
	return data
}

// Npy returns an npy file of version 1 with the given header and elements.
func Npy(header, elements string) []byte {
	return Pack(binary.LittleEndian, "\x93NUMPY\x01\x00", uint16(len(header)), header, elements)
}

// Zip returns an archive, as a streaming writer makes it, of members given as a
// name and a content each.
func Zip(method uint16, namesAndContents ...string) []byte {
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	for member := range slices.Chunk(namesAndContents, 2) {
		w, err := archive.CreateHeader(&zip.FileHeader{Name: member[0], Method: method})
		if err == nil {
			_, err = io.WriteString(w, member[1])
		}
		if err != nil {
			panic(err)
		}
	}
	archive.Close()
	return out.Bytes()
}

// Gzip returns data as one gzip stream.
func Gzip(data []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	if _, err := w.Write(data); errors.Join(err, w.Close()) != nil {
		panic("cannot write to memory")
	}
	return out.Bytes()
}
