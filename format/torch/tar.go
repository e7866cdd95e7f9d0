package torch

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"

	"ndfs/format"
	"ndfs/format/internal/bounds"
	"ndfs/format/internal/cursor"
	"ndfs/format/internal/pickle"
)

// The first releases of PyTorch wrote a tar of four members. The pickle refers to
// tensors and storages by keys, under which the other members describe them.
const (
	tarBlockBytes  = 512
	tarMagicOffset = 257

	tarInfo     = "sys_info"
	tarPickle   = "pickle"
	tarTensors  = "tensors"
	tarStorages = "storages"
)

func matchTar(head []byte) bool {
	return bytes.HasPrefix(head[min(len(head), tarMagicOffset):], []byte("ustar"))
}

// tarFile holds what the keys of a tar stand for: a *storageRef or a *tensor.
type tarFile struct {
	storageTable
	values map[string]pickle.Value
}

func parseTar(file io.ReaderAt, size int64) (*format.Container, error) {
	members, err := tarMembers(file, size)
	if err != nil {
		return nil, err
	}
	t := &tarFile{values: make(map[string]pickle.Value)}
	if err := t.readStorages(members[tarStorages]); err != nil {
		return nil, fmt.Errorf("member %q: %w", tarStorages, err)
	}
	if err := t.readTensors(members[tarTensors]); err != nil {
		return nil, fmt.Errorf("member %q: %w", tarTensors, err)
	}
	c, _, err := readContents(members[tarPickle], pickle.Loader{Resolve: t.resolveKey}, &source{ReaderAt: file}, nil)
	if err != nil {
		return nil, fmt.Errorf("member %q: %w", tarPickle, err)
	}
	return c.container(), nil
}

// tarMembers returns a cursor over each member that is needed, whose positions are
// those of the file.
func tarMembers(file io.ReaderAt, size int64) (map[string]*cursor.Cursor, error) {
	watched := &watchedFile{ReaderAt: file}
	stream := io.NewSectionReader(watched, 0, size)
	archive := tar.NewReader(stream)
	members := make(map[string]*cursor.Cursor)
	for n := 0; len(members) < 3; n++ {
		header, err := archive.Next()
		switch {
		case watched.failure != nil:
			return nil, watched.failure
		case err != nil && n == 0:
			return nil, ErrNoPickle
		case errors.Is(err, tar.ErrHeader):
			return nil, bounds.Corruptf("a header of the tar archive is damaged")
		case err != nil:
			return nil, bounds.Corruptf("the file is cut short: a member of the tar archive is missing")
		case header.Name == tarInfo && n <= len(members):
			continue
		case header.Name != tarPickle && header.Name != tarTensors && header.Name != tarStorages,
			header.Typeflag != tar.TypeReg, members[header.Name] != nil:
			return nil, ErrNoPickle
		}
		start, _ := stream.Seek(0, io.SeekCurrent) // cannot fail
		if header.Size > size-start {
			return nil, bounds.Corruptf("the file is cut short in member %q: at least %d bytes are missing", header.Name, header.Size-(size-start))
		}
		members[header.Name] = cursor.New(file, start+header.Size)
		members[header.Name].Skip(start, "a header")
	}
	return members, nil
}

// watchedFile keeps the error of a failed read, which archive/tar does not tell apart
// from damage.
type watchedFile struct {
	io.ReaderAt
	failure error
}

func (f *watchedFile) ReadAt(p []byte, off int64) (int, error) {
	n, err := f.ReaderAt.ReadAt(p, off)
	if n < len(p) {
		f.failure = err
	}
	return n, err
}

// records reads a pickled count, and then that many records. Each starts with a
// pickled tuple, whose first item is a key. read returns what that key stands for.
func (t *tarFile) records(in *cursor.Cursor, read func(key string, fields []pickle.Value) (pickle.Value, error)) error {
	value, err := pickle.Load(in, nil)
	if err != nil {
		return err
	}
	count, ok := value.(int64)
	if !ok || count < 0 {
		return bounds.Corruptf("expected a count")
	}
	if err := bounds.Limit(uint64(count), format.MaxTensors, "tensors"); err != nil {
		return err
	}
	for range count {
		record, err := pickle.Load(in, nil)
		if err != nil {
			return err
		}
		key := tarKey(at(itemsOf(record), 0))
		if t.values[key], err = read(key, itemsOf(record)); in.Err() != nil {
			return in.Err()
		} else if err != nil {
			return err
		}
	}
	return nil
}

// tarKey returns the text of a key, which is an address, as a number or as digits.
func tarKey(key pickle.Value) string {
	text := keyText(key)
	return text[:min(len(text), maxKeyBytes)]
}

// readStorages reads (key, device, class), a count and the elements of each storage,
// and then a list of (key, storage, first, count) for the parts of storages.
func (t *tarFile) readStorages(in *cursor.Cursor) error {
	err := t.records(in, func(key string, fields []pickle.Value) (pickle.Value, error) {
		ref, err := t.refer(key, globalOf(at(fields, 2)), int64(in.Uint64("a storage's size")))
		if err == nil {
			ref.at.Offset = in.Pos()
			in.Skip(ref.at.Length, "a storage")
		}
		return ref, err
	})
	if err != nil {
		return err
	}
	parts, err := pickle.Load(in, nil)
	if err != nil {
		return err
	}
	for _, part := range itemsOf(parts) {
		fields := itemsOf(part)
		whole, err := t.storageAt(at(fields, 1))
		if err != nil {
			return err
		}
		if t.values[tarKey(at(fields, 0))], err = whole.part(at(fields, 2), at(fields, 3)); err != nil {
			return err
		}
	}
	return nil
}

func (t *tarFile) storageAt(key pickle.Value) (*storageRef, error) {
	if ref, ok := t.values[tarKey(key)].(*storageRef); ok {
		return ref, nil
	}
	return nil, bounds.Corruptf("storage %q is missing", tarKey(key))
}

// readTensors reads (key, storage, class) for each tensor, and then its rank, shape,
// strides and offset.
func (t *tarFile) readTensors(in *cursor.Cursor) error {
	return t.records(in, func(_ string, fields []pickle.Value) (pickle.Value, error) {
		// Only the first half of the rank's eight bytes was set.
		rank := in.Uint64("a rank") & 0xffffffff
		if err := bounds.Limit(rank, format.MaxRank, "axes"); err != nil {
			return nil, err
		}
		numbers := make([]pickle.Value, 2*rank+1)
		for i := range numbers {
			numbers[i] = int64(in.Uint64("a tensor's shape"))
		}
		// Those releases had no scalars. A tensor without axes was empty, and had no storage.
		if rank == 0 && at(fields, 1) == nil {
			return skip{reason: "a tensor without data"}, nil
		}
		ref, err := t.storageAt(at(fields, 1))
		if err != nil {
			return nil, err
		}
		view := &tensor{Tensor: format.Tensor{DType: ref.dtype}, storage: ref.storage}
		shape, strides := &pickle.Tuple{Items: numbers[:rank]}, &pickle.Tuple{Items: numbers[rank : 2*rank]}
		return view, view.locate(ref, []pickle.Value{argOffset: numbers[2*rank], argShape: shape, argStrides: strides})
	})
}

// resolveKey reads a persistent id, which is a key or (class, file, source).
func (t *tarFile) resolveKey(id pickle.Value) (pickle.Value, error) {
	if fields := itemsOf(id); fields != nil {
		return at(fields, 0), nil
	}
	if value, ok := t.values[tarKey(id)]; ok {
		return value, nil
	}
	return nil, bounds.Corruptf("tensor or storage %q is missing", tarKey(id))
}
