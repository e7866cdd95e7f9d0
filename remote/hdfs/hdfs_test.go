package hdfs_test

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"ndfs/internal/testkit"
	"ndfs/internal/testkit/hadoop"
	"ndfs/internal/testkit/proxy"
	"ndfs/internal/testkit/server"
	"ndfs/internal/testkit/storetest"
	"ndfs/remote"
	"ndfs/remote/hdfs"
	"ndfs/remote/retry"
)

func open(t *testing.T, env []string, authority string, timeout time.Duration) remote.Store {
	t.Helper()
	server.Setenv(t, env)
	store, err := hdfs.New(authority)
	testkit.Must(t, err)
	t.Cleanup(func() { store.Close() })
	return retry.Wrap(store, retry.Options{Timeout: timeout})
}

// newFile writes a file of several blocks.
func newFile(t *testing.T, cluster *hadoop.Cluster) (name string, data []byte) {
	name, data = cluster.NewDir(t)+"/file", storetest.Noise(0, 6*hadoop.BlockSize+7)
	cluster.Put(t, name, data)
	return name, data
}

func fixture(t *testing.T, cluster *hadoop.Cluster, store remote.Store) storetest.Fixture {
	return storetest.Fixture{
		Store: store,
		Dir:   cluster.NewDir(t),
		Put: func(t testing.TB, name string, data []byte) {
			cluster.Mkdir(t, path.Dir(name), 0o777)
			cluster.Put(t, name, data)
		},
		Remove: cluster.Remove,
		Mode:   cluster.Mode,
	}
}

func TestContract(t *testing.T) {
	cluster := hadoop.Shared(t)
	storetest.Run(t, fixture(t, cluster, open(t, cluster.Env(), cluster.Authority, 0)))
}

func TestEditsOutliveLostReplies(t *testing.T) {
	cluster := hadoop.Shared(t)
	links := cluster.Proxied(t)
	// Every other change of the tree takes effect, and loses its reply. A request names its method in plain text.
	change := regexp.MustCompile(`(?s)\n.(mkdirs|delete|rename2|setPermission|setTimes)\x12`)
	var seen sync.Map
	links.Namenodes[0].Set(proxy.Faults{Script: func(request []byte) bool {
		method := string(change.Find(request))
		if method == "" {
			return false
		}
		_, again := seen.LoadOrStore(method, true)
		if again {
			seen.Delete(method)
		}
		return !again
	}})
	storetest.RunEdits(t, fixture(t, cluster, open(t, links.Env, "", 0)))
	if counts := links.Namenodes[0].Counts(); counts.Lost < 15 {
		t.Errorf("too few faults: %+v", counts)
	}
}

func TestFaultyDatanodes(t *testing.T) {
	cluster := hadoop.Shared(t)
	name, data := newFile(t, cluster)
	for fault, faults := range map[string]proxy.Faults{
		"cut":     {CutEvery: 1, Middle: 300_000},
		"refused": {RefuseEvery: 2},
		"corrupt": {Corrupt: true, Middle: 300_000},
		// The library checks no part of a packet that breaks off.
		"corrupt, then cut": {Corrupt: true, Middle: 300_000, End: 300_100},
	} {
		t.Run(fault, func(t *testing.T) {
			links := cluster.Proxied(t)
			for _, link := range links.Datanodes {
				link.Set(faults)
			}
			storetest.Holds(t, open(t, links.Env, "", 0), name, data)
			var injected int64
			for _, link := range links.Datanodes {
				injected += link.Counts().Cut + link.Counts().Refused + link.Counts().Corrupted
			}
			if injected < 3 {
				t.Errorf("only %d faults were injected", injected)
			}
		})
	}
}

func TestASilentDatanodeIsPassedOver(t *testing.T) {
	cluster := hadoop.Shared(t)
	name, data := newFile(t, cluster)
	links := cluster.Proxied(t)
	store := open(t, links.Env, "", 4*time.Second)
	for _, silent := range links.Datanodes {
		silent.Set(proxy.Faults{StallBody: true, Middle: 1000})
		storetest.Holds(t, store, name, data)
		silent.Set(proxy.Faults{})
	}
	if links.Datanodes[0].Counts().Stalled+links.Datanodes[1].Counts().Stalled == 0 {
		t.Error("no read stalled")
	}
}

func TestVersionsThatShareAnID(t *testing.T) {
	cluster := hadoop.Shared(t)
	name, data := newFile(t, cluster)
	store := open(t, cluster.Env(), cluster.Authority, 0)
	old, err := store.Stat(t.Context(), name)
	testkit.Must(t, err)
	storetest.Holds(t, store, name, data)
	cluster.Snapshot(t, path.Dir(name), "before")
	next := storetest.Noise(1, len(data))
	cluster.Rewrite(t, name, next)
	if got, err := storetest.Read(t.Context(), store, old, 0, old.Size); len(got) > 0 || !errors.Is(err, remote.ErrChanged) {
		t.Errorf("a rewritten file gives %d bytes, %v", len(got), err)
	}
	storetest.Holds(t, store, name, next)
	storetest.Holds(t, store, path.Dir(name)+"/.snapshot/before/file", data)
}

func TestListingOfManyPages(t *testing.T) {
	cluster := hadoop.Shared(t)
	dir := cluster.NewDir(t)
	store := open(t, cluster.Env(), cluster.Authority, 0)
	for files := 1; files <= 1001; files++ {
		if cluster.Put(t, fmt.Sprint(dir, "/", files), nil); files < 1000 {
			continue
		}
		if entries, err := store.List(t.Context(), dir); len(entries) != files || err != nil {
			t.Errorf("listed %d of %d files: %v", len(entries), files, err)
		}
	}
}

func TestRefusalsNameTheCause(t *testing.T) {
	cluster := hadoop.Shared(t)
	dir := cluster.NewDir(t)
	cluster.Mkdir(t, dir+"/private", 0o700)
	cluster.Mkdir(t, dir+"/coded", 0o755)
	cluster.ErasureCode(t, dir+"/coded")
	cluster.Put(t, dir+"/coded/file", []byte("abc"))
	store := open(t, cluster.Env(), cluster.Authority, 0)
	coded, err := store.Stat(t.Context(), dir+"/coded/file")
	testkit.Must(t, err)
	_, err = storetest.Read(t.Context(), store, coded, 0, 3)
	refused(t, err, errors.ErrUnsupported, "erasure-coded")
	_, err = store.Stat(t.Context(), dir+"/private/a/b")
	refused(t, err, fs.ErrPermission, hadoop.User)
	_, err = store.Stat(t.Context(), dir+"/arg:w")
	refused(t, err, fs.ErrNotExist, "arg:w")
	_, err = store.Create(t.Context(), dir+"/absent/file", 0, false)
	refused(t, err, fs.ErrNotExist, "absent")
	_, err = store.Create(t.Context(), dir+"/coded/other", 0, false)
	refused(t, err, fs.ErrPermission, hadoop.User)
	cluster.Mkdir(t, dir+"/coded", 0o777)
	_, err = store.Create(t.Context(), dir+"/coded/other", 0, false)
	refused(t, err, errors.ErrUnsupported, "erasure-coded")
	if names := cluster.Names(t, dir+"/coded"); len(names) != 1 {
		t.Errorf("the folder holds %q", names)
	}
}

func refused(t *testing.T, err, kind error, cause string) {
	t.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), cause) {
		t.Errorf("got %v, want %v naming %q", err, kind, cause)
	}
}

func TestABrokenPipelineLeavesNothing(t *testing.T) {
	cluster := hadoop.Shared(t)
	dir, links := cluster.NewDir(t), cluster.Proxied(t)
	w := storetest.Write(t.Context(), t, open(t, links.Env, "", 0), dir+"/file", storetest.Noise(0, 3<<19), false)
	for _, link := range links.Datanodes {
		link.Down()
	}
	if err := w.Commit(); err == nil {
		t.Error("Commit succeeded without datanodes")
	}
	testkit.Must(t, w.Abort())
	if names := cluster.Names(t, dir); len(names) > 0 {
		t.Errorf("left %q", names)
	}
}

func TestHighAvailability(t *testing.T) {
	cluster := hadoop.Start(t, hadoop.Options{HA: true})
	name, data := newFile(t, cluster)
	store := open(t, cluster.Env(), cluster.Authority, 0)
	storetest.Holds(t, store, name, data)
	w := storetest.Write(t.Context(), t, store, name+"2", data, false)
	cluster.Failover(t)
	storetest.Holds(t, store, name, data)
	if err := w.Commit(); err != nil || !bytes.Equal(cluster.Get(t, name+"2"), data) {
		t.Errorf("a write across a failover gives %v", err)
	}

	// The namenode that was active falls silent, and does not refuse.
	links := cluster.Proxied(t)
	store = open(t, links.Env, "", 4*time.Second)
	storetest.Holds(t, store, name, data)
	cluster.Failover(t)
	links.Namenodes[1].Set(proxy.Faults{StallReply: true})
	links.Namenodes[1].Down()
	links.Namenodes[1].Up()
	storetest.Holds(t, store, name, data)
	if links.Namenodes[1].Counts().Stalled == 0 {
		t.Error("no call stalled")
	}
}

func TestKerberos(t *testing.T) {
	cluster := hadoop.Start(t, hadoop.Options{Kerberos: true})
	name, data := newFile(t, cluster)
	file := filepath.Join(t.TempDir(), "credentials")
	with := func(t *testing.T, variable string) remote.Store {
		return open(t, append(cluster.Env(), variable), cluster.Authority, 0)
	}
	t.Run("ticket", func(t *testing.T) {
		cluster.Realm.Kinit(t, file, time.Hour)
		store := with(t, "KRB5CCNAME=FILE:"+file)
		testkit.Must(t, storetest.Write(t.Context(), t, store, name+"2", data, false).Commit())
		storetest.Holds(t, store, name+"2", data)
	})
	t.Run("_HOST", func(t *testing.T) { checkHostInPrincipal(t, cluster, "KRB5CCNAME="+file, name, data) })
	t.Run("krb5.conf", func(t *testing.T) { checkKrb5Files(t, cluster, name) })
	t.Run("keytab", func(t *testing.T) {
		cluster.Realm.Keytab(t, file, time.Hour)
		storetest.Holds(t, with(t, "KRB5_CLIENT_KTNAME="+file), name, data)
	})
	keys, err := os.ReadFile(file)
	testkit.Must(t, err)
	testkit.Must(t, os.WriteFile(file+".cut", keys[:len(keys)-9], 0o600))
	cluster.Realm.Keytab(t, file+".newer", time.Hour)
	plain := t.TempDir()
	testkit.Must(t, os.WriteFile(plain+"/core-site.xml", []byte("<configuration/>"), 0o600))
	for variable, cause := range map[string]string{
		"KRB5KEYTAB=":                   "run kinit",
		"KRB5CCNAME=" + file + ".cut":   "run kinit",
		"KRB5CCNAME=KEYRING:persistent": "type KEYRING",
		"KRB5KEYTAB=" + file + ".cut":   "is not a keytab",
		"KRB5KEYTAB=" + file:            "PREAUTH_FAILED",
		"HADOOP_CONF_DIR=" + plain:      "needs Kerberos",
	} {
		_, err := with(t, variable).Stat(t.Context(), name)
		refused(t, err, fs.ErrPermission, cause)
	}
}
