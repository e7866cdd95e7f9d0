package soak

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// A writer is a process of its own, which saves one file again and again, in a folder
// that is named after its kind. It reads each generation's number and size from the judge,
// who looks at the store meanwhile, and reports as a reader does.

const (
	inPlace   = "save"
	byRename  = "rename"
	appending = "append"

	// A large save has twice the 8 MiB from which it goes up while it is written.
	smallMatrices, largeMatrices = 3, 7
	// In each cycle of saves in place, one is abandoned halfway, and one is synced there.
	saveCycle, abandonedSave, syncedSave = 7, 3, 5

	tempEnding   = ".tmp"
	renameOpen   = "rename while open"
	renameClosed = "rename"
)

var (
	writerKinds = []string{inPlace, byRename, appending}
	targets     = map[string]string{inPlace: "model.safetensors", byRename: "model.params", appending: "train.log"}
	saveJobs    = map[string]func(*save) error{inPlace: (*save).inPlace, byRename: (*save).byRename, appending: (*save).appendLines}

	errAbandoned = errors.New("the writer met an exception")
)

func tempName(generation int) string { return fmt.Sprint(generation, tempEnding) }

func digestOf(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

// savedBytes returns what one generation writes.
func savedBytes(kind string, generation int, large bool) ([]byte, error) {
	if kind == appending {
		return logLines(generation), nil
	}
	count := smallMatrices
	if large {
		count = largeMatrices
	}
	return container(context.Background(), filepath.Ext(targets[kind])[1:], 0, count, generation)
}

func logLines(generation int) []byte {
	return fmt.Appendf(nil, "step %d begins\nstep %[1]d goes on\nstep %[1]d ends\n", generation)
}

// runWriter returns only when a job finds something wrong.
func runWriter(kind, mount string) error {
	for {
		s := &save{path: filepath.Join(mount, kind, targets[kind])}
		var large bool
		_, err := fmt.Scan(&s.Generation, &large)
		if err == nil {
			s.data, err = savedBytes(kind, s.Generation, large)
		}
		if err != nil {
			return err
		}
		time.Sleep(rand.N(3 * time.Second))
		s.Began, s.Source = now(), savedFile
		if err = saveJobs[kind](s); err == nil {
			s.Saved = true
			err = s.readBack()
		}
		switch s.Failed, s.Call, s.Error = s.Call, "", fmt.Sprint(err); {
		case err == nil:
			s.Outcome, s.Checked = right, len(s.data)
		case errors.Is(err, errAbandoned):
			s.Outcome = abandoned
		case errors.Is(err, syscall.EIO):
			s.Outcome = failed
		case errors.Is(err, syscall.ENOSPC):
			s.Outcome = noSpace
		case errors.Is(err, syscall.ENOENT):
			s.Outcome = missing
		case errors.Is(err, syscall.EXDEV):
			s.Outcome = crossed
		default:
			return err
		}
		s.send()
	}
}

// save is a writer's job.
type save struct {
	job
	path string
	data []byte
}

func (s *save) do(call string, work func() error) error {
	s.call(call, savedFile)
	return work()
}

// offer is do for a call that may publish the file, all of which is written.
func (s *save) offer(call string, work func() error) error {
	s.Digest = digestOf(s.data)
	return s.do(call, work)
}

// withFile closes the file whatever use returns, as a with statement does.
func (s *save) withFile(path string, flags int, use func(*os.File) error) error {
	s.call("open", savedFile)
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|flags, 0o644)
	if err != nil {
		return err
	}
	if err = use(file); err == nil {
		return s.offer("close", file.Close)
	}
	call, called := s.Call, s.Called
	if closeErr := s.do("close", file.Close); errors.Is(err, errAbandoned) && closeErr == nil {
		return errors.New("the close of half a container succeeded")
	}
	s.Call, s.Called = call, called // the first error is the one to explain
	return err
}

func (s *save) write(file *os.File, data []byte, piece int) error {
	for part := range slices.Chunk(data, piece) {
		s.call("write", savedFile)
		if _, err := file.Write(part); err != nil {
			return err
		}
	}
	s.dawdle()
	return nil
}

// writeContainer calls halfway in the middle. Like a writer of zip files, it sometimes goes
// back at the end, to bytes that may have gone up by then.
func (s *save) writeContainer(file *os.File, halfway func() error) error {
	late, half := 16*rand.N(2), len(s.data)*2/3
	err := s.write(file, slices.Concat(make([]byte, late), s.data[late:half]), mib)
	if err == nil {
		err = halfway()
	}
	if err == nil {
		err = s.write(file, s.data[half:], mib)
	}
	if err == nil && late > 0 {
		s.call("pwrite", savedFile)
		_, err = file.WriteAt(s.data[:late], 0)
	}
	return err
}

func (s *save) perhapsSync(file *os.File) error {
	if rand.N(4) > 0 {
		return nil
	}
	return s.offer("fsync", file.Sync)
}

func (s *save) inPlace() error {
	return s.withFile(s.path, os.O_TRUNC, func(file *os.File) error {
		if err := s.writeContainer(file, func() error {
			switch s.Generation % saveCycle {
			case abandonedSave:
				return errAbandoned
			case syncedSave:
				return s.do("fsync", file.Sync)
			}
			return nil
		}); err != nil {
			return err
		}
		return s.perhapsSync(file)
	})
}

// byRename renames before the close, as save_file does, or after it.
func (s *save) byRename() error {
	dir := filepath.Dir(s.path)
	if err := s.removeTemps(dir); err != nil {
		return err
	}
	temp, whileOpen := filepath.Join(dir, tempName(s.Generation)), rand.N(2) == 0
	rename := func() error { return syscall.Rename(temp, s.path) }
	err := s.withFile(temp, os.O_EXCL, func(file *os.File) error {
		if err := s.writeContainer(file, func() error { return nil }); err != nil || !whileOpen {
			return err
		}
		return s.offer(renameOpen, rename)
	})
	if err != nil || whileOpen {
		return err
	}
	return s.offer(renameClosed, rename)
}

// removeTemps removes what earlier saves have left.
func (s *save) removeTemps(dir string) error {
	s.call("readdir", savedFile)
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if err == nil && strings.HasSuffix(entry.Name(), tempEnding) && entry.Name()[0] != '.' {
			s.call("unlink", savedFile)
			if err = syscall.Unlink(filepath.Join(dir, entry.Name())); errors.Is(err, fs.ErrNotExist) {
				err = nil // a listing may be as old as --metadata-ttl
			}
		}
	}
	return err
}

func (s *save) appendLines() error {
	return s.withFile(s.path, os.O_APPEND, func(file *os.File) error {
		if err := s.write(file, s.data, 20); err != nil {
			return err
		}
		return s.perhapsSync(file)
	})
}

// readBack wants the mount to show at once what was saved through it.
func (s *save) readBack() error {
	path, want := s.path, s.data
	if filepath.Base(path) != targets[appending] {
		m := matrix{0, rand.N(smallMatrices)}
		path, want = filepath.Join(path+".d", m.name()+".raw"), m.bytes(s.Generation)
	}
	got, err := s.readFile(path, savedFile, len(want))
	if err != nil || bytes.HasSuffix(got, want) {
		return err
	}
	return fmt.Errorf("wrong bytes: %s does not show generation %d, which was just saved", path, s.Generation)
}
