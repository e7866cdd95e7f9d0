package save

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"ndfs/internal/testkit"
	"ndfs/internal/testkit/hadoop"
	"ndfs/internal/testkit/minio"
	"ndfs/internal/testkit/proxy"
)

// place is an empty folder in one kind of store.
type place struct {
	*testing.T
	url string // ends in a slash
	env []string
	put func(name string, data []byte)
	get func(name string) []byte
	// names lists the files, and any unfinished upload as a hidden one.
	names func() []string
	// links carry what is written, and are none for a local disk.
	links []*proxy.Proxy
}

const dest = "out.safetensors"

func localPlace(t *testing.T) place {
	f := folder(t.TempDir())
	return place{
		T: t, url: string(f) + "/",
		put:   func(name string, data []byte) { testkit.WriteFile(t, f.path(name), data) },
		get:   func(name string) []byte { return testkit.ReadFile(t, f.path(name)) },
		names: func() []string { return testkit.Names(t, string(f)) },
	}
}

func s3Place(t *testing.T) place {
	bucket := minio.NewBucket(t)
	link := proxy.HTTP(t, bucket.Addr)
	return place{
		T: t, url: "s3://" + bucket.Name + "/", env: bucket.EnvVia(link.URL()), links: []*proxy.Proxy{link},
		put: func(name string, data []byte) { bucket.Put(t, name, data) },
		get: func(name string) []byte { return bucket.Get(t, name) },
		names: func() []string {
			return append(bucket.Keys(t), slices.Repeat([]string{".upload"}, bucket.Uploads(t, dest))...)
		},
	}
}

func hdfsPlace(t *testing.T) place {
	cluster := hadoop.Shared(t)
	dir, links := cluster.NewDir(t), cluster.Proxied(t)
	return place{
		T: t, url: "hdfs://" + dir + "/", env: links.Env, links: links.Datanodes,
		put:   func(name string, data []byte) { cluster.Put(t, dir+"/"+name, data) },
		get:   func(name string) []byte { return cluster.Get(t, dir+"/"+name) },
		names: func() []string { return cluster.Names(t, dir) },
	}
}

// mountPlace is a bucket that is saved to through a writable mount. Only the daemon has its keys.
func mountPlace(t *testing.T) place {
	p := s3Place(t)
	m := testkit.MountEnv(t, p.env, p.url, "--writable", "--metadata-ttl=0s", "--timeout=3s")
	p.url, p.env = m.Dir+"/", nil
	return p
}

var places = map[string]func(*testing.T) place{"local": localPlace, "s3": s3Place, "hdfs": hdfsPlace, "mount": mountPlace}

func inEachStore(t *testing.T, test func(place)) {
	for name, newPlace := range places {
		t.Run(name, func(t *testing.T) { test(newPlace(t)) })
	}
}

func (p place) save(args ...string) *exec.Cmd {
	cmd := testkit.NDFS(p, append([]string{"save", p.url + dest}, args...)...)
	cmd.Env = append(os.Environ(), p.env...)
	return cmd
}

// checkOnly checks that the folder holds dest with these bytes, or nothing if they are nil.
func (p place) checkOnly(want []byte) {
	p.Helper()
	names := p.names()
	if want == nil && len(names) == 0 {
		return
	}
	if !slices.Equal(names, []string{dest}) || !bytes.Equal(p.get(dest), want) {
		p.Errorf("the folder holds %q; want only the right %s, of %d bytes", names, dest, len(want))
	}
}

// large is a file of several S3 parts and many HDFS blocks, laid out as save does.
var large = func() []byte {
	array := testkit.Array{Shape: []int64{6, 1 << 20}}
	header := fmt.Sprintf(`{"__metadata__":{"format":"pt"},"w":{"dtype":"F32","shape":[6,1048576],"data_offsets":[0,%d]}}`, array.Size())
	return safetensors(fmt.Sprintf("%-120s", header), string(array.Bytes()))
}()

var oldFile = []byte("the old file")

// halfway is a save of large that is waiting for the end of its input.
type halfway struct {
	*exec.Cmd
	t      *testing.T
	stdin  io.WriteCloser
	stderr strings.Builder
}

const sentFirst = 20 << 20

func (p place) startSave(args ...string) *halfway {
	h := &halfway{Cmd: p.save(append([]string{"-"}, args...)...), t: p.T}
	h.Stderr = &h.stderr
	var err error
	h.stdin, err = h.StdinPipe()
	testkit.Must(p, err)
	testkit.Must(p, h.Start())
	_, err = h.stdin.Write(large[:sentFirst])
	testkit.Must(p, err)
	return h
}

func (h *halfway) sendRest() {
	_, _ = h.stdin.Write(large[sentFirst:]) // a save that has failed stops reading
	_ = h.stdin.Close()
}

func (h *halfway) fails(phrases ...string) {
	h.t.Helper()
	if err := h.Wait(); h.ProcessState.ExitCode() != 1 {
		h.t.Errorf("%v; want exit status 1\n%s", err, &h.stderr)
	}
	testkit.Contains(h.t, h.stderr.String(), phrases...)
}

func TestSavingAndReplacing(t *testing.T) {
	f := folder(t.TempDir())
	testkit.WriteFile(t, f.path("large.safetensors"), large)
	testkit.Output(t, f.save(t, "reversed.safetensors large.safetensors/w@::-1.npy"))
	inEachStore(t, func(p place) {
		testkit.Output(p, p.save(f.path("large.safetensors")))
		p.checkOnly(large)
		testkit.Fails(p, p.save(f.path("reversed.safetensors")), 1, "exists", "--force")
		p.checkOnly(large)

		// Written in place, the first rows would destroy the last to be read.
		testkit.Output(p, p.save("--force", p.url+dest+"/w@::-1.npy"))
		p.checkOnly(testkit.ReadFile(p, f.path("reversed.safetensors")))
	})
}

func TestSavingOverTheSourceOfAMountedInput(t *testing.T) {
	p := localPlace(t)
	p.put(dest, large)
	m := testkit.Mount(t, p.url, "--metadata-ttl", "0")
	for range 2 {
		testkit.Output(t, p.save("--force", m.Path(dest, "w@::-1.npy")))
	}
	p.checkOnly(large)
}

func TestAnInterruptedSaveLeavesNoTrace(t *testing.T) {
	inEachStore(t, func(p place) {
		h := p.startSave()
		testkit.Must(p, h.Process.Signal(syscall.SIGINT))
		h.fails("interrupt")
		p.checkOnly(nil)

		p.put(dest, oldFile)
		h = p.startSave("--force")
		testkit.Must(p, h.Process.Signal(syscall.SIGTERM))
		h.fails("terminated")
		p.checkOnly(oldFile)

		h = p.startSave("--force")
		testkit.Must(p, h.stdin.Close())
		h.fails("cut short")
		p.checkOnly(oldFile)
	})
}

func TestAKilledSavePublishesNothing(t *testing.T) {
	inEachStore(t, func(p place) {
		// Nobody is left to remove what a remote store holds of the new file.
		if all := p.names; p.links != nil {
			p.names = func() []string { return slices.DeleteFunc(all(), func(name string) bool { return name[0] == '.' }) }
		}
		for _, old := range [][]byte{nil, oldFile} {
			if old != nil {
				p.put(dest, old)
			}
			h := p.startSave("--force")
			testkit.Must(p, h.Process.Kill())
			_ = h.Wait()
			p.checkOnly(old)
		}
		h := p.startSave("--force")
		h.sendRest()
		testkit.Must(p, h.Wait())
		p.checkOnly(large)
	})
}

func TestAFileThatAppearsMeanwhileIsKept(t *testing.T) {
	inEachStore(t, func(p place) {
		h := p.startSave()
		p.put(dest, oldFile)
		h.sendRest()
		h.fails("exists")
		p.checkOnly(oldFile)
	})
}

func TestAnInputThatChangesMeanwhileFailsTheSave(t *testing.T) {
	inEachStore(t, func(source place) {
		p, small := localPlace(source.T), safetensors(`{"b":{"dtype":"U8","shape":[3],"data_offsets":[0,3]}}`, "old")
		if source.links == nil {
			source.put = func(name string, data []byte) { testkit.Must(p, os.WriteFile(source.url+name, data, 0o600)) }
		}
		// Bytes that have arrived are still right, so these must not have.
		source.put("in.safetensors", large)
		p.env = source.env
		setFaults := func(faults proxy.Faults) {
			if source.links != nil && !strings.HasPrefix(source.url, "hdfs:") {
				source.links[0].Set(faults)
			}
		}
		setFaults(proxy.Faults{RefuseEvery: 1, Only: isBeyondHeader})
		h := p.startSave(source.url+"in.safetensors", "--list", "--cache-size", "1M")
		source.put("in.safetensors", small)
		setFaults(proxy.Faults{})
		h.sendRest()
		h.fails("in.safetensors")
		p.checkOnly(nil)
	})
}

func isBeyondHeader(r *http.Request) bool {
	var first int
	_, err := fmt.Sscanf(r.Header.Get("Range"), "bytes=%d", &first)
	return err == nil && first > len(large)/2
}

func isPart(r *http.Request) bool { return r.Method == http.MethodPut }

func TestAStoreThatFailsInMidSave(t *testing.T) {
	t.Run("s3 refuses the parts", func(t *testing.T) {
		p := s3Place(t)
		p.put(dest, oldFile)
		h := p.startSave("--force", "--timeout", "3s")
		p.links[0].Set(proxy.Faults{RefuseEvery: 1, Only: isPart})
		h.sendRest()
		h.fails(dest, "503")
		p.checkOnly(oldFile)
	})
	t.Run("s3 goes away", func(t *testing.T) {
		p := s3Place(t)
		h := p.startSave("--timeout", "3s")
		p.links[0].Down()
		h.sendRest()
		h.fails(dest, "unavailable", "abort the upload")
		if names := p.names(); !slices.Equal(names, []string{".upload"}) {
			t.Errorf("the bucket holds %q; want only the upload that could not be aborted", names)
		}
	})
	t.Run("the datanodes go away", func(t *testing.T) {
		p := hdfsPlace(t)
		p.put(dest, oldFile)
		h := p.startSave("--force", "--timeout", "3s")
		for _, link := range p.links {
			link.Down()
		}
		h.sendRest()
		h.fails(dest)
		p.checkOnly(oldFile)
	})
}

func TestASaveOutlastsPassingFaultsOfS3(t *testing.T) {
	p := s3Place(t)
	p.links[0].Set(proxy.Faults{RefuseEvery: 3, LoseEvery: 4, Only: func(r *http.Request) bool { return !r.URL.Query().Has("uploads") }})
	cmd := p.save("-")
	cmd.Stdin = bytes.NewReader(large)
	testkit.Output(t, cmd)
	p.checkOnly(large)
	if counts := p.links[0].Counts(); counts.Refused == 0 || counts.Lost == 0 {
		t.Errorf("too few faults were injected: %+v", counts)
	}
}

func TestASaveThroughAMountIsKeptIfTheStoreRefuses(t *testing.T) {
	p := s3Place(t)
	p.put(dest, oldFile)
	m := testkit.MountEnv(t, p.env, p.url, "--writable", "--timeout=1s")
	p.url = m.Dir + "/"
	p.links[0].Set(proxy.Faults{RefuseEvery: 1, Only: isPart})
	h := p.startSave("--force")
	h.sendRest()
	h.fails(m.Path(dest), "ndfs push")
	p.links[0].Set(proxy.Faults{})
	p.checkOnly(oldFile)
	push := testkit.NDFS(t, "push", m.Path(dest))
	push.Env = append(os.Environ(), p.env...)
	testkit.Output(t, push)
	p.checkOnly(large)
}
