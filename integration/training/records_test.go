package training

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"ndfs/internal/testkit"
	"ndfs/internal/testkit/lights3"
)

// writeRecords has MXNet write a.rec, a.idx and a.json into a new folder.
func writeRecords(t testing.TB, count, bytes int, flags ...string) (dir string) {
	dir = t.TempDir()
	testkit.MXNet(t, append([]string{"testdata/write_records.py", dir + "/a", strconv.Itoa(count), strconv.Itoa(bytes)}, flags...)...)
	return dir
}

// withCache returns the environment of a job whose private daemon has a new cache.
func withCache(t testing.TB, env []string, flags string) []string {
	return append(slices.Clone(env), "NDFS_OPTIONS=--cache-dir="+t.TempDir()+" "+flags)
}

func TestRecordsUnderADataLoader(t *testing.T) {
	dir := writeRecords(t, 300, 3000)
	s3 := lights3.Start(t, dir)
	s3.Set(lights3.Link{})
	m := testkit.MountEnv(t, s3.Env(), s3.URL(""))
	cmd := python(t, "conda", s3.Env(), "testdata/load_records.py", dir+"/a.json", dir+"/a.rec", s3.URL("a.rec"), m.Path("a.rec"))
	testkit.Contains(t, testkit.Output(t, cmd), "fork 300\nfork 300\nfork 300\nspawn 900\n")
}

func TestRemoteRecords(t *testing.T) {
	dir := writeRecords(t, 320, 250_000)
	s3 := lights3.Start(t, dir)
	j := startJob(t, withCache(t, s3.Env(), "--cache-size=8M")...)
	j.do(`
import json, os, pickle, zlib
from concurrent.futures import ThreadPoolExecutor
with open(%q) as file:
    want = [each["crc"] for each in json.load(file)]
def check(records, positions):
    assert list(map(zlib.crc32, records.__getitems__(positions))) == [want[i] for i in positions]
records = ndfs.Records(%q)`, dir+"/a.json", s3.URL("a.rec"))

	s3.Set(lights3.Link{Latency: 200 * time.Millisecond})
	s3.Reset()
	size := evaluate[int64](j, "sum(map(len, records.__getitems__(range(7, 320, 10))))")
	// A record of more than 256 KiB takes a second request.
	if counts := s3.Counts(); counts.Requests > 2*32 || counts.PeakGets < 16 || counts.Bytes > size*5/4 {
		t.Errorf("a batch of 32 records and %d bytes took %+v", size, counts)
	}
	s3.Set(lights3.Link{})
	j.do("check(records, [*range(320), -1, 5, 5])") // more than one answer holds
	j.do("list(ThreadPoolExecutor(4).map(lambda i: check(records, range(i, 320, 40)), range(8)))")
	j.do("assert records.keys.tolist() == list(range(1, 960, 3))")

	// It goes on with the next daemon: a private one, or that of a mount.
	j.do("ndfs._private._children[-1].kill(); check(records, [1, 2])")
	m := testkit.MountEnv(t, s3.Env(), s3.URL(""))
	j.do("mounted = ndfs.Records(%q); check(mounted, [3])", m.Path("a.rec"))
	m.Replace()
	m.Wait()
	j.do("check(mounted, [4, 300])")

	file, err := os.OpenFile(filepath.Join(dir, "a.rec"), os.O_WRONLY|os.O_APPEND, 0)
	testkit.Must(t, err)
	defer file.Close()
	_, err = file.WriteString("more")
	testkit.Must(t, err)
	j.fails("mounted[200]", "a.rec", "replaced")
	j.fails("pickle.loads(pickle.dumps(records))", "a.rec", "replaced")
	j.do("check(ndfs.Records(%q), [200])", s3.URL("a.rec"))
}

func TestOnlyShortRecordsAreAllFetchedAtOnce(t *testing.T) {
	for bytes, peak := range map[int][2]int64{100_000: {65, 256}, 600_000: {16, 64}} {
		s3 := lights3.Start(t, writeRecords(t, 256, bytes, "--whole"))
		j := startJob(t, withCache(t, s3.Env(), "--cache-size=4M")...)
		j.do("records = ndfs.Records(%q)", s3.URL("a.rec"))
		s3.Set(lights3.Link{Latency: 300 * time.Millisecond})
		s3.Reset()
		j.do("assert len(records[::-2]) == 128")
		if got := s3.Counts().PeakGets; got < peak[0] || got > peak[1] {
			t.Errorf("records of about %d bytes took %d requests at once, want %d to %d", bytes, got, peak[0], peak[1])
		}
	}
}

// seconds returns a contender that runs code in a job.
func seconds(j *job, format string, args ...any) func() time.Duration {
	return func() time.Duration { return time.Duration(j.do(format, args...).Seconds * float64(time.Second)) }
}

func BenchmarkRecordsLocal(b *testing.B) {
	for _, size := range []struct{ count, bytes int }{{100_000, 3000}, {5000, 110_000}} {
		dir := writeRecords(b, size.count, size.bytes, "--whole")
		j := startJobIn(b, "mxnet")
		j.do(`
import random, mxnet
order = random.sample(range(%d), %[1]d)
ours, theirs = ndfs.Records(%[2]q + ".rec"), mxnet.recordio.MXIndexedRecordIO(%[2]q + ".idx", %[2]q + ".rec", "r")
keys = [theirs.keys[i] for i in order]
total = sum(len(theirs.read_idx(key)) for key in keys)
def in_batches(read, items):
    assert sum(sum(map(len, read(items[i : i + 256]))) for i in range(0, len(items), 256)) == total`, size.count, dir+"/a")
		took := testkit.InTurns(5,
			seconds(j, "assert sum(len(theirs.read_idx(key)) for key in keys) == total"),
			seconds(j, "assert sum(len(ours[i]) for i in order) == total"),
			seconds(j, "in_batches(lambda batch: [theirs.read_idx(key) for key in batch], keys)"),
			seconds(j, "in_batches(ours.__getitems__, order)"))
		row := fmt.Sprintf("Records of %d kB, local, shuffled", size.bytes/1000)
		testkit.Figure(row+": records a second", float64(size.count)/took[1])
		testkit.AtLeast(row+": speed / MXIndexedRecordIO", took[0]/took[1], 1)
		testkit.AtLeast(row+", in batches of 256: speed / MXIndexedRecordIO", took[2]/took[3], 1)
		j.kill()
		testkit.Must(b, os.RemoveAll(dir))
	}
}

// BenchmarkRecordsFromS3 gives each turn records that no turn has read before.
func BenchmarkRecordsFromS3(b *testing.B) {
	b.Run("small", func(b *testing.B) { recordsFromS3(b, 100_000, 3000, "--cache-size=16M") })
	b.Run("large", func(b *testing.B) { recordsFromS3(b, 8192, 110_000, "--cache-size=64M") })
}

func recordsFromS3(b *testing.B, count, bytes int, cache string) {
	const rounds, turn = 5, 1024
	s3 := lights3.Start(b, writeRecords(b, count, bytes, "--whole"))
	m, j := testkit.MountEnv(b, s3.Env(), s3.URL(""), cache), startJob(b, withCache(b, s3.Env(), cache)...)
	j.do(`
import pathlib, random
from concurrent.futures import ThreadPoolExecutor
order, records = random.sample(range(%d), %[1]d), ndfs.Records(%q)
def files(threads):
    def fetch(positions):
        with ThreadPoolExecutor(threads) as pool:
            return list(pool.map(lambda i: pathlib.Path(%q, f"{3 * i + 1}.bin").read_bytes(), positions))
    return fetch
def read(fetch, count):
    for _ in range(count // 256):
        assert min(map(len, fetch([order.pop() for _ in range(256)]))) > %d
assert files(1)([0]) == [records[0]]`, count, s3.URL("a.rec"), m.Path("a.rec"), bytes/2)
	took := testkit.InTurns(rounds,
		seconds(j, "read(records.__getitems__, %d)", turn),
		seconds(j, "read(files(32), %d)", turn/2))
	row := fmt.Sprintf("Records of %d kB from S3, cache too small, shuffled batches of 256", bytes/1000)
	testkit.Figure(row+": records a second", turn/took[0])
	testkit.Figure(row+": the same for one file a record, in 32 threads", turn/2/took[1])
	testkit.AtLeast(row+": speed / one file a record, in 32 threads", 2*took[1]/took[0], 5)
}
