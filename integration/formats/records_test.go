package formats

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"ndfs/internal/testkit"
	"ndfs/internal/testkit/minio"
	"ndfs/internal/testkit/proxy"
)

func records(payloads ...string) (data []byte) {
	for _, payload := range payloads {
		data = append(data, pack(uint32(0xCED7230A), uint32(len(payload)), payload, make([]byte, -len(payload)&3))...)
	}
	return data
}

// record is what MXNet reads. Picture is empty if it finds no image header.
type record struct {
	Key, SHA256, Picture string
	Labels               []float32
}

// checkRecords compares the files of write_mxnet.py with what MXNet reads.
func checkRecords(t *testing.T, mounted string) {
	for name, want := range decode[map[string][]record](t, read(t, mounted, "records.json")) {
		dir := filepath.Join(mounted, name)
		var files, keys, rows []string
		arrays := []string{filepath.Join(dir, ".ndfs/keys.npy"), filepath.Join(dir, ".ndfs/labels.npy")}
		var labels string
		for _, r := range want {
			nan := float32(math.NaN())
			files, keys = append(files, r.Key+".bin"), append(keys, r.Key)
			rows = append(rows, fmt.Sprint(slices.Concat(r.Labels, []float32{nan, nan, nan})[:3]))
			checkDigest(t, r.SHA256, dir, r.Key+".bin")
			if r.Picture == "" {
				checkAbsent(t, dir, r.Key+".img")
				checkAbsent(t, dir, r.Key+".label.npy")
				continue
			}
			checkDigest(t, r.Picture, dir, r.Key+".img")
			arrays, labels = append(arrays, filepath.Join(dir, r.Key+".label.npy")), labels+fmt.Sprintln("float32", r.Labels)
		}
		if got := testkit.Names(t, dir); !slices.Equal(got, files) {
			t.Errorf("%s lists %q; want %q", name, got, files)
		}
		if got, want := loadArrays(t, arrays...), fmt.Sprintln("int64", keys)+fmt.Sprintln("float32", rows)+labels; got != want {
			t.Errorf("%s: keys and labels:\n%swant:\n%s", name, got, want)
		}
		checkOddReads(t, dir, ".ndfs/keys.npy")
		checkOddReads(t, dir, ".ndfs/labels.npy")
	}
}

// checkOddReads bypasses the page cache, so that reads start and end within elements.
func checkOddReads(t *testing.T, path ...string) {
	t.Helper()
	file, err := os.OpenFile(filepath.Join(path...), syscall.O_DIRECT, 0)
	testkit.Must(t, err)
	defer file.Close()
	var got bytes.Buffer
	_, err = io.CopyBuffer(struct{ io.Writer }{&got}, struct{ io.Reader }{file}, make([]byte, 7))
	testkit.Must(t, err)
	checkContent(t, got.String(), path...)
}

// loadArrays returns each file's type and elements by NumPy, as Go would print them.
func loadArrays(t *testing.T, paths ...string) string {
	const script = `
import sys, numpy
def show(x):
    if isinstance(x, list):
        return "[" + " ".join(map(show, x)) + "]"
    return f"{x:g}".replace("nan", "NaN") if isinstance(x, float) else str(x)
for array in map(numpy.load, sys.argv[1:]):
    print(array.dtype, show(array.tolist()))`
	return testkit.Python(t, append([]string{"-c", script}, paths...)...)
}

func TestKeysOfAnEditedIndex(t *testing.T) {
	dir := t.TempDir()
	path := write(t, records("zero", "one!", "two!", "tres"), dir, "train.REC")
	write(t, []byte("\ufeffcats/größe\t24\r\n\r\n7 0\r\n.a\t36\r\n7\t12"), dir, "train.IDX")
	mounted := testkit.Mount(t, path).Dir
	files := []string{"cats%2Fgröße.bin", "7~1.bin", "%2Ea.bin", "7.bin"}
	if got := testkit.Names(t, mounted); !slices.Equal(got, files) {
		t.Fatalf("listed %q; want %q", got, files)
	}
	for i, content := range []string{"two!", "zero", "tres", "one!"} {
		checkContent(t, content, mounted, files[i])
	}
	for _, name := range []string{"0.bin", "7~3.bin", "7~01.bin", "%37.bin", ".a.bin", "7", "7.npy", "7.img"} {
		checkAbsent(t, mounted, name)
	}
	got := loadArrays(t, filepath.Join(mounted, ".ndfs/keys.npy"), filepath.Join(mounted, ".ndfs/labels.npy"))
	if want := "<U10 [cats/größe 7 .a 7]\nfloat32 [[NaN] [NaN] [NaN] [NaN]]\n"; got != want {
		t.Errorf("keys and labels = %q; want %q", got, want)
	}
	checkOddReads(t, mounted, ".ndfs/keys.npy")
	testkit.Contains(t, testkit.Run(t, "ls", path), "4 records")
	testkit.Contains(t, testkit.Run(t, "ls", "--json", path), `"recordio"`, `"records":4`)
	if got := testkit.Run(t, "cat", path+"/7.bin"); got != "one!" {
		t.Errorf("ndfs cat prints %q", got)
	}
}

func TestRecordsFollowBothFiles(t *testing.T) {
	dir := t.TempDir()
	write(t, records("zero", "one!"), dir, "a.rec")
	mounted := filepath.Join(testkit.Mount(t, dir, "--metadata-ttl", "0s").Dir, "a.rec")
	checkContent(t, "zero", mounted, "0.bin")

	write(t, []byte("0\t12\n1\t0\n"), dir, "a.idx")
	checkContent(t, "one!", mounted, "0.bin")
	opened, err := os.Open(filepath.Join(mounted, "1.bin"))
	testkit.Must(t, err)
	defer opened.Close()

	write(t, []byte("0\t0\n1\t12\n"), dir, "a.idx")
	checkContent(t, "one!", mounted, "1.bin")
	write(t, records("ZERO", "ONE!"), dir, "a.rec")
	checkContent(t, "ONE!", mounted, "1.bin")
	if got, err := io.ReadAll(opened); !errors.Is(err, syscall.ESTALE) && string(got) != "zero" {
		t.Errorf("the open file reads %q, %v; want its own version or ESTALE", got, err)
	}

	write(t, []byte("0\t0\n1\t12\n2\t24\n"), dir, "a.idx")
	checkRefused(t, mounted, "cut short", "8 bytes are missing")
	testkit.Must(t, os.Remove(filepath.Join(dir, "a.idx")))
	checkContent(t, "ZERO", mounted, "0.bin")
}

func TestDamagedRecordSparesItsNeighbours(t *testing.T) {
	dir, data := t.TempDir(), records("zero", "one!", "two!")
	path := write(t, data, dir, "a.rec")
	write(t, []byte("0\t0\n1\t12\n2\t24\n"), dir, "a.idx")
	testkit.Run(t, "verify", path)

	data[12]++
	write(t, data, path)
	checkFails(t, "verify", path, "record 1", "offset 12")
	mounted := testkit.Mount(t, path).Dir
	if _, err := os.ReadFile(filepath.Join(mounted, "1.bin")); !errors.Is(err, syscall.EIO) {
		t.Errorf("the damaged record gives %v; want EIO", err)
	}
	checkContent(t, "two!", mounted, "2.bin")
}

func TestRecordsOnS3AreFetchedWhenWanted(t *testing.T) {
	const count = 600
	payload := func(i int) string { return strings.Repeat(fmt.Sprintf("%5d", i), 8000) }
	var rec, idx bytes.Buffer
	for i := range count {
		fmt.Fprintf(&idx, "%d\t%d\n", i, rec.Len())
		rec.Write(records(payload(i)))
	}
	bucket := minio.NewBucket(t)
	bucket.Put(t, "data/a.rec", rec.Bytes())
	bucket.Put(t, "data/a.idx", idx.Bytes())
	link := proxy.HTTP(t, bucket.Addr)
	dir := testkit.MountEnv(t, bucket.EnvVia(link.URL()), bucket.URL("data")).Path("a.rec")

	testkit.Names(t, dir)
	testkit.Names(t, filepath.Join(dir, ".ndfs"))
	checkContent(t, payload(300), dir, "300.bin")
	if fetched := link.Counts().ObjectBytes; fetched > 200_000 {
		t.Errorf("listing and one record of 40 kB fetched %d bytes", fetched)
	}
	for i := range count {
		checkContent(t, payload(i), dir, fmt.Sprint(i, ".bin"))
	}
	if counts := link.Counts(); counts.ObjectRequests > count/4 || counts.ObjectBytes > int64(rec.Len()+idx.Len()) {
		t.Errorf("a pass over %d records of %d bytes cost %+v", count, rec.Len(), counts)
	}
}

// writeNumbered writes a data set whose records hold their own keys, as label and picture.
func writeNumbered(t testing.TB, count int) (path string) {
	var rec, idx bytes.Buffer
	for i := range count {
		key := i * 7919 % count
		fmt.Fprintf(&idx, "%d\t%d\n", key, rec.Len())
		rec.Write(records(string(pack(uint32(0), float32(key), make([]byte, 16), fmt.Sprint(key)))))
	}
	dir := t.TempDir()
	write(t, idx.Bytes(), dir, "a.idx")
	return write(t, rec.Bytes(), dir, "a.rec")
}

func TestManyRecords(t *testing.T) {
	const count = 20_000
	mounted := testkit.Mount(t, writeNumbered(t, count)).Dir
	names := testkit.Names(t, mounted)
	if len(names) != count {
		t.Fatalf("listed %d records; want %d", len(names), count)
	}
	keys, labels := make([]int64, count), make([]float32, count)
	for i, name := range names {
		keys[i] = int64(i * 7919 % count)
		labels[i] = float32(keys[i])
		if name != fmt.Sprint(keys[i], ".bin") {
			t.Fatalf("record %d is %q; want key %d", i, name, keys[i])
		}
		if key := strings.TrimSuffix(name, ".bin"); i%500 == 0 {
			checkContent(t, key, mounted, key+".img")
		}
	}
	if !bytes.HasSuffix(read(t, mounted, ".ndfs/keys.npy"), pack(keys)) || !bytes.HasSuffix(read(t, mounted, ".ndfs/labels.npy"), pack(labels)) {
		t.Error("keys.npy or labels.npy is not in listing order")
	}
}
