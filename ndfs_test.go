package ndfs_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	"golang.org/x/sync/errgroup"

	"ndfs"
	"ndfs/format"
	"ndfs/internal/testkit"
	"ndfs/remote"
)

func TestTensorsAndViews(t *testing.T) {
	withAndWithoutAMount(t, func(t *testing.T, p place) {
		checkpoint := p.open("model.params")
		info := checkpoint.Info()
		if info.Format != "mxnet" || !info.Whole || !info.Named || info.Version == "" || info.Files[0].URL != p.source+"/model.params" {
			t.Errorf("the checkpoint is %+v", info)
		}
		b, err := checkpoint.Tensor(bias.Name)
		testkit.Must(t, err)
		w, all := checkpoint.Tensors()[0], weight.Bytes()
		var column []byte
		for row := range slices.Chunk(all, 4000) {
			column = append(column, row[8:12]...)
		}
		for what, pair := range map[string][2][]byte{
			"a name that is not UTF-8": {elementsOf(t, b), bias.Bytes()},
			"a whole tensor":           {elementsOf(t, w), all},
			"a slice of a slice":       {elementsOf(t, w, "10:20", "5"), all[15*4000:][:4000]},
			"a column":                 {elementsOf(t, w, ":,2"), column},
			"no rows":                  {elementsOf(t, w, "0:0"), nil},
			"a view in the path":       {elementsOf(t, p.open("model.params/w@10:20.npy").Tensors()[0], "5"), all[15*4000:][:4000]},
			"a converted container":    {elementsOf(t, p.open("model.params/.ndfs/as.params").Tensors()[0]), all},
		} {
			if !bytes.Equal(pair[0], pair[1]) {
				t.Errorf("%s has the wrong bytes", what)
			}
		}
	})
}

func TestManyReadersShareATensor(t *testing.T) {
	withAndWithoutAMount(t, func(t *testing.T, p place) {
		w, all := p.open("model.params").Tensors()[0], weight.Bytes()
		var readers errgroup.Group
		for i := range 100 {
			readers.Go(func() error {
				// Half of the reads are given up at some moment, which must not disturb the others.
				ctx, cancel := context.WithTimeout(t.Context(), []time.Duration{time.Minute, time.Duration(i) * 50 * time.Microsecond}[i%2])
				defer cancel()
				got, off := make([]byte, 1<<20+i), 1000*i
				err := w.ReadAt(ctx, got, int64(off))
				switch {
				case i%2 == 1 && errors.Is(err, context.DeadlineExceeded):
					return nil
				case err == nil && !bytes.Equal(got, all[off:][:len(got)]):
					return fmt.Errorf("wrong bytes at %d", off)
				}
				return err
			})
		}
		testkit.Must(t, readers.Wait())
	})
}

func TestACheckpointIsOneVersion(t *testing.T) {
	withAndWithoutAMount(t, func(t *testing.T, p place) {
		path, old := filepath.Join(p.source, "model.params"), p.open("model.params")
		testkit.WriteParams(t, path, testkit.Array{Name: "w", Shape: []int64{5000}})
		if !bytes.Equal(elementsOf(t, old.Tensors()[0]), weight.Bytes()) {
			t.Error("after a rename, the old checkpoint has other bytes")
		}
		current := p.open("model.params")
		if current.Info().Version == old.Info().Version {
			t.Error("two versions have one name")
		}
		testkit.Must(t, os.Truncate(path, 100))
		if err := current.Tensors()[0].ReadAt(t.Context(), make([]byte, 20_000), 0); !errors.Is(err, remote.ErrChanged) {
			t.Errorf("after a truncation, a read gives %v", err)
		}
	})
}

func TestErrorsHaveKinds(t *testing.T) {
	withAndWithoutAMount(t, func(t *testing.T, p place) {
		ctx, model := t.Context(), p.dir+"/model.params"
		testkit.WriteFile(t, p.source+"/cut.params", testkit.ReadFile(t, p.source+"/model.params")[:1000])
		checkpoint, closed := p.open("model.params"), p.open("model.params")
		w := checkpoint.Tensors()[0]
		testkit.Must(t, closed.Close())
		cancelled, cancel := context.WithCancel(ctx)
		cancel()
		for what, c := range map[string]struct{ got, want error }{
			"an absent file":       {errorOf(p.Open(ctx, p.dir+"/absent")), fs.ErrNotExist},
			"an absent view":       {errorOf(p.OpenFile(ctx, model+"/w@700.npy")), fs.ErrNotExist},
			"an absent tensor":     {errorOf(checkpoint.Tensor("absent")), fs.ErrNotExist},
			"a cut file":           {errorOf(p.Open(ctx, p.dir+"/cut.params")), format.ErrCorrupt},
			"Open of a directory":  {errorOf(p.Open(ctx, p.dir)), syscall.EISDIR},
			"a directory as file":  {errorOf(p.OpenFile(ctx, p.dir)), syscall.EISDIR},
			"an unknown store":     {errorOf(p.Open(ctx, "ftp://host/a")), fs.ErrInvalid},
			"a bad pattern":        {errorOf(ndfs.New(ndfs.Options{Containers: []string{"["}})), fs.ErrInvalid},
			"an impossible view":   {errorOf(w.View("700")), fs.ErrInvalid},
			"a read past the end":  {w.ReadAt(ctx, make([]byte, 2), weight.Size()-1), fs.ErrInvalid},
			"an unknown ending":    {p.Save(ctx, p.source+"/out.txt", nil, ndfs.SaveOptions{}), fs.ErrInvalid},
			"a read after Close":   {closed.Tensors()[0].ReadAt(ctx, make([]byte, 1), 0), fs.ErrClosed},
			"a save after Close":   {p.Save(ctx, p.source+"/out.npz", closed.Tensors(), ndfs.SaveOptions{}), fs.ErrClosed},
			"a cancelled read":     {w.ReadAt(cancelled, make([]byte, 1), 0), context.Canceled},
			"a cancelled open":     {errorOf(p.Open(cancelled, model)), context.Canceled},
			"a cancelled verify":   {checkpoint.Verify(cancelled, nil), context.Canceled},
			"the verify after it":  {checkpoint.Verify(ctx, nil), nil},
			"a prefetch of a typo": {p.Prefetch(ctx, []string{p.dir + "/absent", model}, nil), fs.ErrNotExist},
		} {
			if !errors.Is(c.got, c.want) {
				t.Errorf("%s gives %v, want %v", what, c.got, c.want)
			}
		}
	})
}

func TestEveryListedPathCanBeOpened(t *testing.T) {
	withAndWithoutAMount(t, func(t *testing.T, p place) {
		var listed []string
		for _, dir := range []string{p.dir, "file://" + p.dir + "/model.params/"} {
			entries, err := p.ReadDir(t.Context(), dir)
			testkit.Must(t, err)
			for _, entry := range entries {
				file, err := p.OpenFile(t.Context(), entry.Path)
				testkit.Must(t, err)
				if entry.Kind == ndfs.KindFile && file.Size() != entry.Size {
					t.Errorf("%+v has %d bytes", entry, file.Size())
				}
				testkit.Must(t, file.Close())
				listed = append(listed, entry.Name+" "+string(entry.Kind))
			}
		}
		if want := []string{"model.params container", "notes.txt file", "w.npy file", "b%2F%FF.npy file"}; !slices.Equal(listed, want) {
			t.Errorf("listed %q", listed)
		}
	})
}

func TestAFileKeepsTheContractsOfPackageIO(t *testing.T) {
	withAndWithoutAMount(t, func(t *testing.T, p place) {
		file, err := p.OpenFile(t.Context(), p.dir+"/model.params/w@0,:50.raw")
		testkit.Must(t, err)
		defer file.Close()
		want := weight.Bytes()[:200]
		testkit.Must(t, iotest.TestReader(io.NewSectionReader(file, 0, file.Size()), want))
		if n, err := file.ReadAt(make([]byte, 10), 195); n != 5 || !errors.Is(err, io.EOF) {
			t.Errorf("a read across the end gives %d, %v", n, err)
		}
		var copied bytes.Buffer
		if n, err := file.WriteTo(&copied); n != 200 || err != nil || !bytes.Equal(copied.Bytes(), want) {
			t.Errorf("WriteTo gives %d, %v", n, err)
		}
	})
}

func TestProgressAddsUp(t *testing.T) {
	withAndWithoutAMount(t, func(t *testing.T, p place) {
		var verified, fetched, announced, saved int64
		checkpoint, dest := p.open("model.params"), filepath.Join(t.TempDir(), "out.params")
		testkit.Must(t, checkpoint.Verify(t.Context(), func(n int64) { verified += n }))
		testkit.Must(t, p.Prefetch(t.Context(), []string{p.dir, p.dir + "/model.params"}, func(n int64) { fetched += n }))
		opts := ndfs.SaveOptions{Start: func(total int64) { announced = total }, Progress: func(n int64) { saved += n }}
		testkit.Must(t, p.Save(t.Context(), dest, checkpoint.Tensors(), opts))
		size := checkpoint.Info().Files[0].Size
		if verified != size || fetched != size+int64(len("plain\n")) || announced != size || saved != size {
			t.Errorf("of %d bytes: verified %d, fetched %d, announced %d, saved %d", size, verified, fetched, announced, saved)
		}
		if !bytes.Equal(testkit.ReadFile(t, dest), testkit.ReadFile(t, p.source+"/model.params")) {
			t.Error("the copy differs")
		}
	})
}

func TestAStreamIsSavedWithItsMetadata(t *testing.T) {
	p, tiny := newPlace(t), testkit.ReadFile(t, "testdata/tiny.safetensors")
	save := func(stream []byte) error {
		checkpoint, err := ndfs.ReadStream(bytes.NewReader(stream))
		testkit.Must(t, err)
		defer checkpoint.Close()
		return p.Save(t.Context(), p.dir+"/out.safetensors", checkpoint.Tensors(), ndfs.SaveOptions{Metadata: checkpoint.Info().Metadata})
	}
	if err := save(slices.Concat(tiny, []byte("more"))); err == nil {
		t.Fatal("a stream with more after its last tensor was saved")
	}
	testkit.Must(t, save(tiny))
	saved := p.open("out.safetensors")
	if metadata := string(saved.Info().Metadata); metadata != `{"epoch":"3","format":"pt"}` || !bytes.HasSuffix(tiny, elementsOf(t, saved.Tensors()[1])) {
		t.Errorf("the metadata is %s, or the bias is wrong", metadata)
	}
}

// With one processor, a poll request from the kernel would find no goroutine to answer it.
func TestAProgramCanReadItsOwnMount(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	p := newPlace(t)
	m, dir := mount(t, p.Client, p.source)
	if !bytes.Equal(testkit.ReadFile(t, dir+"/model.params/w.raw"), weight.Bytes()) {
		t.Error("the mount has the wrong bytes")
	}
	testkit.Must(t, m.Unmount())
	if m.Wait(); testkit.IsMounted(dir) {
		t.Error("it is still mounted")
	}
}

func TestWaitSeesAnUnmountFromOutside(t *testing.T) {
	p := newPlace(t)
	m, dir := mount(t, p.Client, p.source)
	testkit.Output(t, testkit.Command(t, "fusermount3", "-u", dir))
	m.Wait()
	if sockets, _ := filepath.Glob(os.Getenv("XDG_RUNTIME_DIR") + "/ndfs/*.sock"); len(sockets) > 0 {
		t.Errorf("%q is left", sockets)
	}
}

func TestReadsFailWhenTheirMountHasGone(t *testing.T) {
	p := newPlace(t)
	m, dir := mount(t, p.Client, p.source)
	file, err := p.OpenFile(t.Context(), dir+"/notes.txt")
	testkit.Must(t, err)
	defer file.Close()
	testkit.Must(t, m.Unmount())
	m.Wait()
	if _, err := file.ReadAt(make([]byte, 1), 0); err == nil || errors.Is(err, io.EOF) {
		t.Errorf("a read gives %v", err)
	}
}

func TestAMeanCanBeReadAnywhere(t *testing.T) {
	withAndWithoutAMount(t, func(t *testing.T, p place) {
		w, err := p.open("model.params").Tensors()[0].View("bfloat16") // whose NaNs survive any cast
		testkit.Must(t, err)
		means, err := ndfs.Mean(t.Context(), [][]*ndfs.Tensor{{w}, {w}, {w}}, ndfs.MeanOptions{DType: format.Float32})
		testkit.Must(t, err)
		want := elementsOf(t, w, "float32")
		for _, part := range [][2]int{{0, len(want)}, {1, 2}, {3, 300_001}, {len(want) - 5, 5}} {
			got := make([]byte, part[1])
			if err := means[0].ReadAt(t.Context(), got, int64(part[0])); err != nil || !bytes.Equal(got, want[part[0]:][:part[1]]) {
				t.Errorf("%d bytes at %d are wrong: %v", part[1], part[0], err)
			}
		}
	})
}

func TestDiffFailsIfASourceIsCutOrItsContextEnds(t *testing.T) {
	p := newPlace(t)
	tensors := p.open("model.params").Tensors()
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := ndfs.Diff(ended, tensors, tensors, ndfs.DiffOptions{}); !errors.Is(err, context.Canceled) {
		t.Errorf("an ended context gives %v", err)
	}
	testkit.Must(t, os.Truncate(filepath.Join(p.source, "model.params"), 100))
	if _, err := ndfs.Diff(t.Context(), tensors, tensors, ndfs.DiffOptions{}); !errors.Is(err, remote.ErrChanged) {
		t.Errorf("a cut file gives %v", err)
	}
}
