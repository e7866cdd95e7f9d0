package hdfs_test

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path"
	"path/filepath"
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
)

// These tests set clusters up as real sites do.

// editSite returns a variable that names a copy of env's configuration, with a text replaced.
func editSite(t *testing.T, env []string, old, next string) string {
	server.Setenv(t, env)
	dir := t.TempDir()
	for _, name := range []string{"core-site.xml", "hdfs-site.xml"} {
		text, err := os.ReadFile(filepath.Join(os.Getenv("HADOOP_CONF_DIR"), name))
		testkit.Must(t, err)
		if !bytes.Contains(text, []byte(old)) {
			t.Fatalf("%s lacks %q", name, old)
		}
		testkit.WriteFile(t, filepath.Join(dir, name), bytes.ReplaceAll(text, []byte(old), []byte(next)))
	}
	return "HADOOP_CONF_DIR=" + dir
}

// A router sends a path by id to its default nameservice, where the file is not. The
// proxy plays that by changing such paths.
func TestBehindARouter(t *testing.T) {
	cluster := hadoop.Shared(t)
	links := cluster.Proxied(t)
	name, data := newFile(t, cluster)
	route := func(request []byte) {
		copy(request, bytes.ReplaceAll(request, []byte("/.reserved/.inodes/"), []byte("/elsewhere/_inodes/")))
	}
	links.Namenodes[0].Set(proxy.Faults{Script: func(request []byte) bool { route(request); return false }})
	store := open(t, links.Env, "", 0)
	storetest.Holds(t, store, name, data)
	file, err := store.Stat(t.Context(), name)
	testkit.Must(t, err)
	id, _, _ := strings.Cut(file.Version, "-")
	cluster.Put(t, "/elsewhere/_inodes/"+id, storetest.Noise(1, len(data)))
	storetest.Holds(t, open(t, links.Env, "", 0), name, data)
	cluster.Mkdir(t, "/elsewhere", 0o700)
	storetest.Holds(t, open(t, links.Env, "", 0), name, data)

	// The file is replaced between the look at its version and the request for its blocks.
	replace := sync.OnceFunc(func() { cluster.Put(t, name, storetest.Noise(2, len(data))) })
	links.Namenodes[0].Set(proxy.Faults{Script: func(request []byte) bool {
		if route(request); bytes.Contains(request, []byte("getBlockLocations")) && bytes.Contains(request, []byte(path.Base(name))) {
			replace()
		}
		return false
	}})
	if got, err := storetest.Read(t.Context(), open(t, links.Env, "", 0), file, 0, file.Size); len(got) > 0 || !errors.Is(err, remote.ErrChanged) {
		t.Errorf("a replaced file gives %d bytes, %v", len(got), err)
	}
}

func checkHostInPrincipal(t *testing.T, cluster *hadoop.Cluster, credentials, name string, data []byte) {
	env := append(cluster.Env(), credentials, editSite(t, cluster.Env(), "hdfs/localhost", "hdfs/_HOST"))
	_, port, _ := net.SplitHostPort(cluster.Authority)
	for _, host := range []string{"localhost", "LocalHost"} {
		storetest.Holds(t, open(t, env, net.JoinHostPort(host, port), 0), name, data)
	}
}

func checkKrb5Files(t *testing.T, cluster *hadoop.Cluster, name string) {
	server.Setenv(t, cluster.Env())
	text, err := os.ReadFile(os.Getenv("KRB5_CONFIG"))
	testkit.Must(t, err)
	defaults, realms, _ := strings.Cut(string(text), "[realms]")
	realms = "[realms]" + realms
	dir := t.TempDir()
	cluster.Realm.Kinit(t, fmt.Sprint(dir, "/cache_", os.Getuid()), time.Hour)
	for name, text := range map[string]string{
		"conf.d/realm":        realms,
		"conf.d/other.conf":   "[realms]\n OTHER.TEST = {\n kdc = 127.0.0.1:1\n auth_to_local_names = {\n a = b\n }\n }\n",
		"conf.d/realm.rpmnew": "[libdefaults]\n default_ccache_name = /absent\n",
		"conf.d/policies":     "[libdefaults]\n permitted_enctypes = aes256-cts-hmac-sha384-192 aes256-cts-hmac-sha1-96\n",
		"kcm":                 "[libdefaults]\n default_ccache_name = KCM:\n",
	} {
		testkit.WriteFile(t, filepath.Join(dir, name), []byte(text))
	}
	cache := " default_ccache_name = FILE:" + dir + "/cache_%{uid}\n"
	for title, tc := range map[string]struct{ text, more, cause string }{
		"RHEL":        {text: "includedir " + dir + "/conf.d/\n" + defaults + " dns_canonicalize_hostname = fallback\n qualify_shortname = \"\"\n" + cache},
		"two files":   {text: defaults + cache, more: ":" + dir + "/absent:" + dir + "/kcm:" + dir + "/conf.d/realm"},
		"MIT's forms": {text: defaults + cache + " forwardable = on\n default_tgs_enctypes = aes, -des3\n default_tkt_enctypes = DEFAULT\n" + realms},
		"line ends":   {text: strings.ReplaceAll(defaults+cache+"include "+dir+"/conf.d/realm\n", "\n", "\r\n")},
		"no realm":    {text: defaults + cache, cause: "no KDCs"},
	} {
		t.Run(title, func(t *testing.T) {
			testkit.WriteFile(t, dir+"/krb5.conf", []byte(tc.text))
			_, err := open(t, []string{"KRB5_CONFIG=" + dir + "/krb5.conf" + tc.more, "KRB5CCNAME="}, cluster.Authority, 0).Stat(t.Context(), name)
			if tc.cause == "" {
				testkit.Must(t, err)
			} else {
				refused(t, err, fs.ErrPermission, tc.cause)
			}
		})
	}
}
