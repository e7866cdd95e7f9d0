package writable_test

import (
	"bytes"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"ndfs/internal/testkit"
)

func create(t *testing.T, name string, data []byte) *os.File {
	t.Helper()
	file, err := os.Create(name)
	testkit.Must(t, err)
	t.Cleanup(func() { _ = file.Close() })
	_, err = file.Write(data)
	testkit.Must(t, err)
	return file
}

func expectErrno(t *testing.T, what string, err error, want syscall.Errno) {
	t.Helper()
	if errnoOf(err) != want {
		t.Errorf("%s gave %v; want %v", what, err, want)
	}
}

func TestOnlyThisMountSeesAFileBeforeItsWriterCloses(t *testing.T) {
	onEachStore(t, func(t *testing.T, s *site) {
		s.put("log", []byte("old"))
		m := s.mount("--metadata-ttl", "1h")
		reader, err := os.Open(m.Path("log"))
		testkit.Must(t, err)
		defer reader.Close()
		head := make([]byte, 3)
		_, err = reader.ReadAt(head[:1], 0)
		testkit.Must(t, err)

		file := create(t, m.Path("log"), []byte("one"))
		// Neither a child that inherits the file nor a bystander publishes it.
		child := testkit.Command(t, "sh", "-c", `sync "$0"; cat "$0"; "$1" cat "$0"`, m.Path("log"), testkit.Binary())
		child.ExtraFiles = []*os.File{file}
		testkit.Contains(t, testkit.Output(t, child), "oneone")
		s.expect("log", []byte("old"))

		testkit.Must(t, file.Sync())
		s.expect("log", []byte("one"))
		_, err = file.WriteString("two")
		testkit.Must(t, err)
		before, err := file.Stat()
		testkit.Must(t, errors.Join(err, file.Close()))
		s.expect("log", []byte("onetwo"))

		if _, err := reader.ReadAt(head, 0); string(head) != "old" {
			t.Errorf("an earlier reader now has %q: %v", head, err)
		}
		awaitIdle(t, m)
		// cp gives up on a file whose number changes between its stat and its open.
		if after, err := os.Stat(m.Path("log")); err != nil || !os.SameFile(before, after) || after.Size() != 6 {
			t.Errorf("the published file is %+v, and was %+v: %v", after, before, err)
		}
	})
}

func TestPartsGoUpWhileTheWriterWrites(t *testing.T) {
	t.Parallel()
	s := onS3(t)
	data := bytes.Repeat([]byte("0123456789abcdef"), mib)
	file := create(t, s.mount().Path("big"), data)
	testkit.Eventually(t, "a part", func() bool { return s.parts("big") > 0 })
	// Bytes that have gone up are then changed, as numpy.savez changes its headers.
	copy(data[5:], "changed")
	_, err := file.WriteAt(data[:20], 0)
	testkit.Must(t, errors.Join(err, file.Close()))
	s.expect("big", data)
	testkit.Eventually(t, "the first upload to go", func() bool { return s.parts("big") == 0 })
}

func TestAnUnreadableContainerNeverReplacesAReadableOne(t *testing.T) {
	onEachStore(t, func(t *testing.T, s *site) {
		good, next := model(t, 4), model(t, 8)
		s.put("m.params", good)
		s.put("latest", good)
		m := s.mount()
		holed := func(name string) *os.File {
			file := create(t, m.Path(name), next[:len(next)-100])
			testkit.Must(t, file.Truncate(int64(len(next))))
			return file
		}
		for _, name := range []string{"m.params", "latest"} {
			cut := create(t, m.Path(name), next[:len(next)/2])
			testkit.Must(t, cut.Sync())
			expectErrno(t, "closing half a file", cut.Close(), syscall.EIO)
			expectErrno(t, "closing a file with a hole", holed(name).Close(), syscall.EIO)
			shell(t, m, ": > "+name)
			awaitIdle(t, m)
			s.expect(name, good)
		}

		testkit.WriteFile(t, m.Path("cut"), next[:len(next)/2])
		testkit.Must(t, holed("closed").Close())
		testkit.Must(t, os.Rename(m.Path("closed"), m.Path("moved")))
		holed("open")
		for _, name := range []string{"cut", "moved", "open"} {
			expectErrno(t, "renaming "+name, os.Rename(m.Path(name), m.Path("m.params")), syscall.EIO)
		}
		s.expect("m.params", good)
		testkit.Contains(t, testkit.Run(t, "status", m.Dir), "does not replace the readable one", "never written")
		if kept := spoolOf(m).Kept; len(kept) > 0 {
			t.Errorf("the spool keeps %+v", kept)
		}

		// A file that several programs write in turn is refused only while it is unfinished.
		testkit.WriteFile(t, m.Path("rest"), next[len(next)/2:])
		shell(t, m, "{ cat cut || true; cat rest; } > m.params")
		s.expect("m.params", next)
	})
}

func TestLibrariesThatRaiseDoNotReplaceACheckpoint(t *testing.T) {
	t.Parallel()
	s := onDisk(t)
	testkit.Contains(t, testkit.Python(t, "testdata/raising.py", s.mount().Dir, s.url), "all are whole")
}

func TestAKilledWriterPublishesNothing(t *testing.T) {
	t.Parallel()
	s := onDisk(t)
	s.put("config.json", []byte("old"))
	m := s.mount()
	for _, script := range []string{
		`bash -c 'exec > config.json; kill -9 $$'`,
		`bash -c 'exec > config.json; echo new; kill -TERM $$'`,
		`{ bash -c 'echo new; kill -9 $$'; } >> config.json`,
	} {
		testkit.Contains(t, shell(t, m, script+" || cat config.json"), "old")
		awaitIdle(t, m)
		s.expect("config.json", []byte("old"))
	}
	// A writer that exits without a close has finished, and one that survives another may finish.
	shell(t, m, `bash -c 'exec > exited; echo a; exit 3' || true; { bash -c 'echo a; kill -9 $$' || echo b; } > survived`)
	s.expect("exited", []byte("a\n"))
	s.expect("survived", []byte("a\nb\n"))
}

func TestAppendsFromManyProcessesAreAllKept(t *testing.T) {
	onEachStore(t, func(t *testing.T, s *site) {
		shell(t, s.mount(), `for p in 1 2 3 4; do (for i in 1 2 3 4 5 6; do echo $p$i >> log; done) & done; wait`)
		if lines := strings.Fields(string(s.get("log"))); len(slices.Compact(slices.Sorted(slices.Values(lines)))) != 24 {
			t.Errorf("the log has %q", lines)
		}
	})
}

func TestASharedMappingWrites(t *testing.T) {
	t.Parallel()
	s := onS3(t)
	s.put("mapped", bytes.Repeat([]byte("a"), 3*4096))
	m := s.mount()
	file, err := os.OpenFile(m.Path("mapped"), os.O_RDWR, 0)
	testkit.Must(t, err)
	data, err := unix.Mmap(int(file.Fd()), 0, 3*4096, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	testkit.Must(t, err)
	data[5000] = 'b'
	testkit.Must(t, file.Close())
	s.expect("mapped", data)
	data[9000] = 'c'
	want := bytes.Clone(data)
	testkit.Must(t, unix.Munmap(data))
	awaitIdle(t, m)
	s.expect("mapped", want)
}

func TestAttributesAreKeptWhereTheStoreCan(t *testing.T) {
	onEachStore(t, func(t *testing.T, s *site) {
		const script = `umask 077; mkdir d; echo x > d/f; echo y > g; chmod 750 g; chown $(id -u) g; touch -d @1000000000 g
			cp -p g h; echo z >> g; touch -d @1100000000 g; stat -c '%n %a' d d/f g h; stat -c '%n %Y' g h`
		got := shell(t, s.mount(), script)
		if strings.HasPrefix(s.url, "s3:") {
			testkit.Contains(t, got, "d 755\n")
		} else {
			testkit.Contains(t, got, "d 700\nd/f 600\ng 750\nh 750\ng 1100000000\nh 1000000000")
		}
		s.expect("g", []byte("y\nz\n"))
	})
}

func TestAFolderMayMoveUnderThoseWhoWorkInIt(t *testing.T) {
	onEachStore(t, func(t *testing.T, s *site) {
		m := s.mount()
		got := shell(t, m, `mkdir -p a/b/empty; cd a/b; echo 1 > f; exec 3> open; echo 2 >&3
			mv ../../a ../../z; mkdir -p ../../a/b; echo 3 > g; exec 3>&-; sleep 1.1; ls; /bin/pwd
			mkdir gone; cd gone; rmdir ../gone; mkdir "$0/z/b/gone"; echo 4 > "$0/z/b/gone/f"`)
		testkit.Contains(t, got, "empty\nf\ng\nopen\n"+m.Path("z/b"))
		for name, want := range map[string]string{"f": "1\n", "open": "2\n", "g": "3\n", "gone/f": "4\n"} {
			s.expect("z/b/"+name, []byte(want))
		}
		if !strings.HasPrefix(s.url, "s3:") { // what another host's dead daemon has left
			s.put("z/.ndfs-"+rand.Text()+".tmp", nil)
		}
		if got := shell(t, m, "rm -r z a; ls -A"); got != "" || len(s.names("")) > 0 {
			t.Errorf("the mount still has %q, and the store %q", got, s.names(""))
		}
	})
}

func TestWhatCannotBeWrittenIsRefused(t *testing.T) {
	t.Parallel()
	s := onDisk(t)
	s.put("m.params", model(t, 4))
	m := s.mount()
	tensor := filepath.Join("m.params.d", testkit.Names(t, m.Path("m.params.d"))[0])
	testkit.Must(t, os.Mkdir(m.Path("d"), 0o755))
	for _, name := range []string{tensor, "m.params.d/new", ".ndfs/status.json", ".ndfs/files/m.params", ".ndfs/files/new"} {
		expectErrno(t, "writing "+name, os.WriteFile(m.Path(name), nil, 0o644), syscall.EROFS)
		expectErrno(t, "renaming to "+name, unix.Rename(m.Path("m.params"), m.Path(name)), syscall.EROFS)
	}
	for _, name := range []string{"m.params.d", ".ndfs"} {
		expectErrno(t, "removing "+name, unix.Rmdir(m.Path(name)), syscall.EROFS)
		expectErrno(t, "renaming "+name, unix.Rename(m.Path(name), m.Path("e")), syscall.EROFS)
		expectErrno(t, "replacing "+name, unix.Rename(m.Path("d"), m.Path(name)), syscall.EROFS)
		expectErrno(t, "chmod of "+name, os.Chmod(m.Path(name), 0o777), syscall.EROFS)
	}
	expectErrno(t, "unlink", os.Remove(m.Path(tensor)), syscall.EROFS)
	expectErrno(t, "truncate", os.Truncate(m.Path(tensor), 0), syscall.EROFS)
	expectErrno(t, "link", os.Link(m.Path("m.params"), m.Path("l")), syscall.EPERM)
	expectErrno(t, "symlink", os.Symlink("m.params", m.Path("l")), syscall.EPERM)

	for _, flags := range [][]string{{"-o", "rw,defaults"}, {"--files"}} {
		readOnly := testkit.Mount(t, s.url, flags...)
		expectErrno(t, "writing with "+flags[0], os.WriteFile(readOnly.Path("new"), nil, 0o644), syscall.EROFS)
	}
	mount := func(source string, flags ...string) []string {
		return append([]string{"mount", "-f", source, t.TempDir()}, flags...)
	}
	testkit.Fails(t, testkit.NDFS(t, mount(s.url, "-o", "ro,writable")...), 2, "contradicts")
	testkit.Fails(t, testkit.NDFS(t, mount(s.url, "--spool-dir", "x")...), 2, "without --writable")
	testkit.Fails(t, testkit.NDFS(t, mount(s.url+"/m.params", "--writable")...), 2, "mount the one that holds it")
	testkit.Fails(t, testkit.NDFS(t, mount(s.url+"/absent", "--writable")...), 1, "no such file")
	testkit.Fails(t, testkit.NDFS(t, mount("http://127.0.0.1:1/m.pt", "--writable")...), 2, "cannot be written")
}

func TestOnlyTheMountingUserAndTheOwnerMayWrite(t *testing.T) {
	t.Parallel()
	testkit.Contains(t, testkit.Sandbox(t, t.TempDir(), `
		mkdir src; ./ndfs mount --writable --allow-other --uid 65534 --cache-dir cache src mnt
		echo root > mnt/a; user sh -c 'echo owner >> mnt/a'; stranger cat mnt/a
		for change in 'echo x >> mnt/a' 'echo x > mnt/b' 'rm -f mnt/a' 'mv mnt/a mnt/b' 'mkdir mnt/d' 'chmod 777 mnt/a' 'test -w mnt/a'; do
			fails stranger sh -c "$change"
		done
		chmod a-w mnt/a; fails user sh -c 'echo x > mnt/a'
		./ndfs unmount mnt; chown 65534 src
		user ./ndfs mount --writable --cache-dir own src mnt
		user bash -c 'echo user > mnt/b; cat src/b; bash -c "exec > mnt/b; echo new; kill -9 \$\$" || sleep 0.2; cat src/b'
		user ./ndfs unmount mnt`), "root\nowner\n", "user\nuser")
}

func TestFilesShowsTensorsOnlyBesideTheirFile(t *testing.T) {
	t.Parallel()
	s := onDisk(t)
	s.put("m.params", model(t, 4))
	testkit.Run(t, "save", s.url+"/part.safetensors", s.url+"/m.params")
	names := testkit.Names(t, testkit.Mount(t, s.url).Path("m.params"))
	s.put("model.safetensors.index.json", []byte(`{"weight_map": {"`+strings.TrimSuffix(names[0], ".npy")+`": "part.safetensors"}}`))
	m := testkit.Mount(t, s.url, "--files")
	if got, want := testkit.Names(t, m.Dir), s.names(""); !slices.Equal(got, want) || !bytes.Equal(testkit.ReadFile(t, m.Path("m.params")), s.get("m.params")) {
		t.Errorf("the mount has %q, and its source %q", got, want)
	}
	if _, err := os.Stat(m.Path("model.safetensors")); !os.IsNotExist(err) {
		t.Errorf("a shard set is there under its own name: %v", err)
	}
	for _, dir := range []string{"m.params.d", "model.safetensors.d", ".ndfs/checkpoint"} {
		if got := testkit.Names(t, m.Path(dir)); !slices.Equal(got, names) {
			t.Errorf("%s has %q; want %q", dir, got, names)
		}
	}
	for _, name := range []string{"m.params", "m.params.d", "model.safetensors"} {
		testkit.Contains(t, testkit.Run(t, "ls", m.Path(name)), "float32")
	}

	// A single file is shown with the files that belong to it, and no others.
	const index = "model.safetensors.index.json"
	m = testkit.Mount(t, s.url+"/"+index, "--files")
	if got := testkit.Names(t, m.Dir); !slices.Equal(got, []string{index, "part.safetensors"}) || !slices.Equal(testkit.Names(t, m.Path(index+".d")), names) {
		t.Errorf("the mount of one file has %q", got)
	}
	for _, name := range []string{"m.params", "m.params.d", ".ndfs/files/m.params"} {
		_, err := os.Stat(m.Path(name))
		expectErrno(t, "looking for "+name, err, syscall.ENOENT)
	}
	testkit.Contains(t, testkit.Run(t, "ls", m.Path(index)), "float32")
	testkit.Contains(t, testkit.Run(t, "status", m.Dir), index)
}

func TestTensorsAreNewStraightAfterASave(t *testing.T) {
	onEachStore(t, func(t *testing.T, s *site) {
		m := s.mount("--metadata-ttl", "1h")
		for rows := range int64(4) {
			data := model(t, 1+rows)
			testkit.Must(t, os.WriteFile(m.Path("m.params"), data, 0o644))
			array := testkit.Arrays(2, 1+rows, 256)[0]
			raw := strings.TrimSuffix(testkit.Names(t, m.Path("m.params.d"))[0], ".npy") + ".raw"
			if !bytes.Equal(testkit.ReadFile(t, m.Path("m.params.d", raw)), array.Bytes()) || testkit.Run(t, "cat", m.Path("m.params", raw)) != string(array.Bytes()) {
				t.Fatalf("save %d does not show", rows)
			}
		}
	})
}

func TestAReplacementOfTheDaemonBreaksNoSave(t *testing.T) {
	t.Parallel()
	s := onS3(t)
	m := s.mount()
	testkit.Must(t, os.MkdirAll(m.Path("step/empty"), 0o755))
	log := create(t, m.Path("log"), []byte("before "))
	temporary, err := os.OpenFile(m.Path(".tmp"), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	testkit.Must(t, err)
	var saving sync.WaitGroup
	saving.Go(func() {
		time.Sleep(time.Second)
		_, err := temporary.WriteString("whole")
		if err = errors.Join(err, os.Rename(m.Path(".tmp"), m.Path("saved")), temporary.Close()); err != nil {
			t.Error(err)
		}
	})
	next := m.Replace()
	saving.Wait()
	testkit.Must(t, os.WriteFile(next.Path("step/empty/f"), []byte("f"), 0o644))
	_, err = log.WriteString("after")
	testkit.Must(t, errors.Join(err, log.Close()))
	m.Wait()
	s.expect("saved", []byte("whole"))
	s.expect("log", []byte("before after"))
}
