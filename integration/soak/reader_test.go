package soak

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A reader is a process of its own, which repeats one kind of job on one mount. It
// checks the bytes, and prints its reports for the judge as lines of JSON.

var errBus = errors.New("a mapping faulted")

// jobs return how many bytes they found right.
var jobs = map[string]func(j *job, mount string) (int, error){
	"read":   readTensor,
	"plain":  readPlainFile,
	"mmap":   mapTensor,
	"list":   list,
	"view":   readView,
	"export": readExport,
}

// runReader returns only when a job finds something wrong.
func runReader(kind, mount string) error {
	for {
		j := &job{report{Began: now()}}
		checked, err := jobs[kind](j, mount)
		switch j.Call, j.Checked, j.Error = "", checked, fmt.Sprint(err); {
		case err == nil:
			j.Outcome = right
		case errors.Is(err, syscall.ESTALE):
			j.Outcome = stale
		case errors.Is(err, syscall.EIO):
			j.Outcome = failed
		case errors.Is(err, errBus):
			j.Outcome = busError
		default:
			return err
		}
		j.send()
		time.Sleep(rand.N(time.Second)) // leaves the daemons most of the processor
	}
}

type job struct{ report }

func (j *job) send() {
	j.At = now()
	_ = json.NewEncoder(os.Stdout).Encode(j.report) // a broken pipe ends the process
}

// call comes before anything that may wait for the daemon.
func (j *job) call(name string, source int) {
	j.Call, j.Source, j.Called = name, source, now()
	j.send()
}

// dawdle sometimes holds a file open for long enough to have it replaced.
func (j *job) dawdle() {
	if rand.N(8) == 0 {
		j.call("", j.Source)
		time.Sleep(rand.N(3 * time.Second))
	}
}

func (j *job) open(path string, source int) (*os.File, error) {
	j.call("open", source)
	return os.Open(path)
}

// readAll returns what it has read even with an error.
func (j *job) readAll(file *os.File, expected int) ([]byte, error) {
	const piece = 256 << 10
	for data := make([]byte, 0, expected+piece); ; {
		data = slices.Grow(data, piece)
		j.call("read", j.Source)
		n, err := file.Read(data[len(data):][:piece])
		if data = data[:len(data)+n]; errors.Is(err, io.EOF) {
			return data, nil
		} else if err != nil {
			return data, err
		}
	}
}

func (j *job) readFile(path string, source, expected int) ([]byte, error) {
	file, err := j.open(path, source)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return j.readAll(file, expected)
}

// tensorFile says what a file holds: some rows and columns of a matrix.
type tensorFile struct {
	matrix
	path                 string
	header               int // bytes before the elements
	firstRow, rowCount   int // a count of 0 means to the end
	columnStep, itemSize int
}

const npyHeaderBytes = 128

func anyTensor(mount, suffix string) tensorFile {
	m := matrix{rand.N(len(containers)), rand.N(matrices)}
	return tensorFile{matrix: m, path: filepath.Join(mount, containers[m.source], m.name()+suffix), columnStep: 1, itemSize: 4}
}

func (f tensorFile) size(generation int) int {
	rows := f.rowCount
	if rows == 0 {
		rows = f.rows(generation) - f.firstRow
	}
	return f.header + rows*columns/f.columnStep*f.itemSize
}

// check compares the whole items among the bytes at off with a generation, which
// it finds out if that is 0. The bytes come from the elements, not the header.
//
//go:norace
func (f tensorFile) check(data []byte, off int, generation *int) error {
	for at := 0; at+f.itemSize <= len(data); at += f.itemSize {
		element := f.firstRow*columns + (off+at-f.header)/f.itemSize*f.columnStep
		got := float64(math.Float32frombits(binary.LittleEndian.Uint32(data[at:])))
		if f.itemSize == 8 {
			got = math.Float64frombits(binary.LittleEndian.Uint64(data[at:]))
		}
		if *generation == 0 {
			*generation = f.generationOf(float32(got), element)
		}
		if want := f.value(*generation, element); got != float64(want) {
			return fmt.Errorf("wrong bytes: %s: offset %d holds %v, of generation %d; want %v, of generation %d",
				f.path, off+at, got, f.generationOf(float32(got), element), want, *generation)
		}
	}
	return nil
}

// checkWhole checks as much of a file as was read before readErr, if any.
func (f tensorFile) checkWhole(data []byte, readErr error, generation *int) error {
	if len(data) > f.header {
		if err := f.check(data[f.header:], f.header, generation); err != nil {
			return err
		}
	}
	if readErr != nil {
		return readErr
	}
	if len(data) != f.size(*generation) {
		return fmt.Errorf("%s: %d bytes; generation %d has %d", f.path, len(data), *generation, f.size(*generation))
	}
	if shape := fmt.Sprintf("'shape': (%d, %d)", f.rows(*generation), columns); f.header > 0 && !bytes.Contains(data[:f.header], []byte(shape)) {
		return fmt.Errorf("%s: header %q; want %s", f.path, data[:f.header], shape)
	}
	return nil
}

// read takes a piece from somewhere, and later the whole, from one descriptor.
func (f tensorFile) read(j *job) (int, error) {
	file, err := j.open(f.path, f.source)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	piece := make([]byte, 4096)
	off := f.header + rand.N((f.size(0)-f.header)/f.itemSize)*f.itemSize
	j.call("pread", f.source)
	n, err := file.ReadAt(piece, int64(off))
	if wrong := f.check(piece[:n], off, &j.Generation); wrong != nil {
		return 0, wrong
	} else if err != nil && (!errors.Is(err, io.EOF) || off+n != f.size(j.Generation)) {
		return n, fmt.Errorf("%s at %d: %w", f.path, off+n, err)
	}
	j.dawdle()
	data, err := j.readAll(file, f.size(4))
	return n + len(data), f.checkWhole(data, err, &j.Generation)
}

func readTensor(j *job, mount string) (int, error) {
	f := anyTensor(mount, ".npy")
	f.header = npyHeaderBytes
	return f.read(j)
}

func readPlainFile(j *job, mount string) (int, error) {
	return tensorFile{matrix: plainMatrix, path: filepath.Join(mount, plainFile), columnStep: 1, itemSize: 4}.read(j)
}

func readView(j *job, mount string) (int, error) {
	first, count, step, size := rand.N(minRows/2), 1+rand.N(minRows/2), 1<<rand.N(3), 4<<rand.N(2)
	rows := fmt.Sprintf("%d:%d", first, first+count)
	if rand.N(2) == 0 {
		rows, count = fmt.Sprintf("%d:", first), 0
	}
	f := anyTensor(mount, fmt.Sprintf("@%s,::%d@float%d.raw", rows, step, 8*size))
	f.firstRow, f.rowCount, f.columnStep, f.itemSize = first, count, step, size
	return f.read(j)
}

// mapTensor checks the pages of a mapping in a shuffled order.
func mapTensor(j *job, mount string) (checked int, err error) {
	f := anyTensor(mount, ".raw")
	data, err := j.mapFile(f)
	if err != nil {
		return 0, err
	}
	defer func() {
		if cause := recover(); cause != nil {
			if _, isFault := cause.(interface{ Addr() uintptr }); !isFault {
				panic(cause)
			}
			err = errBus
		}
		err = cmp.Or(err, unix.Munmap(data))
	}()
	debug.SetPanicOnFault(true)
	const piece = 64 << 10
	for turn, i := range rand.Perm((len(data) + piece - 1) / piece) {
		part := data[i*piece : min(len(data), (i+1)*piece)]
		j.call("a page fault", f.source)
		if err := f.check(part, i*piece, &j.Generation); err != nil {
			return checked, err
		}
		if checked += len(part); turn == 0 {
			j.dawdle()
		}
	}
	if len(data) != f.size(j.Generation) {
		return checked, fmt.Errorf("%s: mapped %d bytes; generation %d has %d", f.path, len(data), j.Generation, f.size(j.Generation))
	}
	return checked, nil
}

func (j *job) mapFile(f tensorFile) ([]byte, error) {
	file, err := j.open(f.path, f.source)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	return unix.Mmap(int(file.Fd()), 0, int(info.Size()), unix.PROT_READ, unix.MAP_SHARED)
}

// readExport checks that all the tensors of as.safetensors are of one generation.
func readExport(j *job, mount string) (int, error) {
	source := rand.N(len(containers))
	path := filepath.Join(mount, containers[source], ".ndfs/as.safetensors")
	data, err := j.readFile(path, source, 8*mib)
	if err != nil {
		return 0, err
	}
	start := 8 + int(binary.LittleEndian.Uint64(data))
	var header map[string]struct {
		Offsets [2]int `json:"data_offsets"`
	}
	if err := json.Unmarshal(data[8:start], &header); err != nil {
		return 0, fmt.Errorf("%s: %w", path, err)
	}
	for index := range matrices {
		f := tensorFile{matrix: matrix{source, index}, path: path, columnStep: 1, itemSize: 4}
		at := header[f.name()].Offsets
		if err := f.checkWhole(data[start+at[0]:start+at[1]], nil, &j.Generation); err != nil {
			return 0, err
		}
	}
	return len(data), nil
}

// list checks the names in the root and in a container, and that an index is of one generation.
func list(j *job, mount string) (int, error) {
	source := rand.N(len(containers))
	dir := filepath.Join(mount, containers[source])
	var files []string
	for index := range matrices {
		files = append(files, matrix{source, index}.name()+".npy")
	}
	if err := j.checkListing(mount, wholeStore, append(containers[:], plainFile)); err != nil {
		return 0, err
	}
	if err := j.checkListing(dir, source, files); err != nil {
		return 0, err
	}
	data, err := j.readFile(filepath.Join(dir, ".ndfs/index.json"), source, 0)
	if err != nil {
		return 0, err
	}
	var index struct{ Tensors []struct{ Shape [2]int } }
	if err := json.Unmarshal(data, &index); err != nil || len(index.Tensors) != matrices {
		return 0, fmt.Errorf("%s has the index %s", dir, data)
	}
	for i, tensor := range index.Tensors {
		if tensor.Shape != [2]int{matrix{source, i}.rows(index.Tensors[0].Shape[0] - minRows), columns} {
			return 0, fmt.Errorf("%s has a mixed index: %s", dir, data)
		}
	}
	return len(data), nil
}

// checkListing passes over the temporary files of a replacement.
func (j *job) checkListing(dir string, source int, want []string) error {
	j.call("readdir", source)
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	var names []string
	for _, entry := range entries {
		if entry.Name()[0] == '.' || strings.HasSuffix(entry.Name(), ".new") {
			continue
		}
		if source == wholeStore {
			j.call("lstat", slices.Index(want, entry.Name()))
		} else {
			j.call("lstat", source)
		}
		if _, err := entry.Info(); err != nil {
			return err
		}
		names = append(names, entry.Name())
	}
	if !slices.Equal(names, want) {
		return fmt.Errorf("%s lists %q; want %q", dir, names, want)
	}
	return nil
}
