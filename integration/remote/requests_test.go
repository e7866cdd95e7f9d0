package remote_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"ndfs/internal/objects"
	"ndfs/internal/testkit"
	"ndfs/internal/testkit/lights3"
	"ndfs/internal/testkit/proxy"
)

// light is a folder on a server that counts its requests by kind.
type light struct {
	*lights3.Server
	t   *testing.T
	dir string
}

func onLightS3(t *testing.T) *light {
	dir := t.TempDir()
	testkit.Must(t, os.Mkdir(filepath.Join(dir, "models"), 0o700))
	return &light{lights3.Start(t, dir), t, filepath.Join(dir, "models")}
}

func (l *light) put(name string, data []byte) {
	testkit.WriteFile(l.t, filepath.Join(l.dir, name), data)
}

func (l *light) mount(flags ...string) *testkit.Mounted {
	return testkit.MountEnv(l.t, l.Env(), l.URL("models"), flags...)
}

func (l *light) traffic(work func()) lights3.Counts {
	l.Reset()
	work()
	return l.Counts()
}

func TestAMissingNameCostsFewRequestsInAHugePrefix(t *testing.T) {
	t.Parallel()
	s := onLightS3(t)
	for i := range 8000 {
		s.put(fmt.Sprintf("data%05d.jpg", i), nil)
	}
	m := s.mount("--metadata-ttl", "0")
	isSet := func(name string, most int64) bool {
		var err error
		if counts := s.traffic(func() { _, err = os.Stat(m.Path(name)) }); counts.Requests > most {
			t.Errorf("a stat of %s took %+v", name, counts)
		}
		if !errors.Is(err, fs.ErrNotExist) {
			testkit.Must(t, err)
		}
		return err == nil
	}
	// Every key starts like the second name.
	for name, most := range map[string]int64{"config.json": 2, "data": 9} {
		if isSet(name, most) {
			t.Errorf("%s exists", name)
		}
	}
	// A new set is found at once, with no listing of its folder. The names are new, since
	// a store that is slow to reply would leave the last answer standing.
	s.put("new-00001-of-00002.gguf", nil)
	s.put("data0.INDEX.JSON", []byte(`{"weight_map": {}}`))
	if !isSet("new", 2) || !isSet("data0", 9) {
		t.Error("a new set was not found")
	}
}

func TestAnOpenInAShardSetCostsFewRequests(t *testing.T) {
	t.Parallel()
	const shards = 200
	s, index := onLightS3(t), `{"weight_map": {`
	shard := func(i int, value string) string {
		name := fmt.Sprintf("model-%05d-of-%05d.safetensors", i+1, shards)
		header := fmt.Sprintf(`{"t%d":{"dtype":"U8","shape":[%d],"data_offsets":[0,%[2]d]}}`, i, len(value))
		s.put(name, append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header+value...))
		return name
	}
	for i := range shards {
		index += fmt.Sprintf(`"t%d": %q,`, i, shard(i, "old"))
	}
	s.put("model.safetensors.index.json", []byte(index[:len(index)-1]+"}}"))
	m := s.mount("--metadata-ttl", "400ms")
	holds(t, m.Path("model.safetensors/t7.raw"), []byte("old"))
	shard(150, "newer")
	time.Sleep(400 * time.Millisecond)
	if counts := s.traffic(func() { holds(t, m.Path("model.safetensors/t150.raw"), []byte("newer")) }); counts.Requests > 12 {
		t.Errorf("an open took %+v", counts)
	}
}

func TestRequestsHaveOneBound(t *testing.T) {
	t.Parallel()
	const readers = objects.MaxRequests + 60
	s := onLightS3(t)
	for i := range readers {
		s.put(fmt.Sprint(i), model().data[:2*mib])
	}
	m := s.mount("--metadata-ttl", "1h")
	testkit.Names(t, m.Dir)
	s.Set(lights3.Link{Latency: 3 * time.Second}) // time enough for all readers to arrive on a busy host
	var all errgroup.Group
	for i := range readers {
		all.Go(func() error { return readPage(t, open(t, m.Path(fmt.Sprint(i))), model().data, mib+mib/2) })
	}
	testkit.Must(t, all.Wait())
	if peak := s.Counts().PeakGets; peak > objects.MaxRequests || peak < objects.MaxRequests/2 {
		t.Errorf("%d requests were under way at once", peak)
	}
}

// The last readers are third in line. The test is not parallel, and its timeout is long,
// since a daemon with the race detector may need seconds to take in so many.
func TestReadersWhoWaitForATurnFailInTime(t *testing.T) {
	const readers, timeout = 2*objects.MaxRequests + 32, 10 * time.Second
	s := onS3(t)
	for i := range readers {
		s.put(fmt.Sprint(i), []byte("data"))
	}
	m := s.mount("--metadata-ttl", "1h", "--timeout", timeout.String())
	testkit.Names(t, m.Dir)
	s.set(proxy.Faults{StallReply: true})
	var all errgroup.Group
	for i := range readers {
		all.Go(func() (err error) {
			// A direct read is not repeated by the kernel, and waits behind no readahead.
			file, err := os.OpenFile(m.Path(fmt.Sprint(i)), os.O_RDONLY|syscall.O_DIRECT, 0)
			if err != nil {
				return err
			}
			defer file.Close()
			if took := testkit.Timed(func() { _, err = file.Read(make([]byte, 4096)) }); !errors.Is(err, syscall.EIO) || took > 2*timeout {
				return fmt.Errorf("a read gives %w after %v", err, took)
			}
			return nil
		})
	}
	testkit.Must(t, all.Wait())
}
