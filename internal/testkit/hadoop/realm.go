package hadoop

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"ndfs/internal/testkit"
	"ndfs/internal/testkit/server"
)

const (
	realmName = "NDFS.TEST"
	// ClockSkew is how long a ticket is still accepted after it has expired.
	ClockSkew = 3 * time.Second
)

// krb5Conf serves the KDC and its clients.
const krb5Conf = `[libdefaults]
  default_realm = %[1]s
  dns_lookup_kdc = false
  dns_lookup_realm = false
  dns_canonicalize_hostname = false
  rdns = false
  clockskew = %[4]d
  udp_preference_limit = 1
[realms]
  %[1]s = {
    kdc = %[2]s
    kdc_listen = %[2]s
    kdc_tcp_listen = %[2]s
    database_name = %[3]s/principal
    key_stash_file = %[3]s/stash
    supported_enctypes = aes256-cts-hmac-sha1-96:normal
  }
[logging]
  default = STDERR
`

// Realm is an MIT Kerberos KDC that knows [User].
type Realm struct{ dir string }

func startRealm(t testing.TB) *Realm {
	t.Helper()
	dir, err := server.TempDir("kdc")
	testkit.Must(t, err)
	addr, err := server.FreeAddress()
	testkit.Must(t, err)
	r := &Realm{dir}
	testkit.Must(t, os.WriteFile(r.config(), fmt.Appendf(nil, krb5Conf, realmName, addr, dir, ClockSkew/time.Second), 0o600))
	r.run(t, "kdb5_util", "create", "-s", "-P", "master key of a test")
	for _, principal := range []string{User, "hdfs/localhost", "HTTP/localhost"} {
		r.run(t, "kadmin.local", "add_principal", "-randkey", "+requires_preauth", principal)
	}
	kdc, err := server.Start(dir, r.env(), "krb5kdc", "-n")
	testkit.Must(t, err)
	t.Cleanup(kdc.Stop)
	testkit.Must(t, kdc.Await(func() error {
		conn, err := net.Dial("tcp", addr)
		if err == nil {
			conn.Close()
		}
		return err
	}))
	return r
}

func (r *Realm) config() string { return filepath.Join(r.dir, "krb5.conf") }

func (r *Realm) env() []string {
	return []string{"KRB5_CONFIG=" + r.config(), "KRB5_KDC_PROFILE=" + r.config()}
}

func (r *Realm) run(t testing.TB, program string, args ...string) {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil {
		program = "/usr/sbin/" + program
	}
	cmd := testkit.Command(t, program, args...)
	cmd.Env = r.env()
	testkit.Output(t, cmd)
}

// secure adds what a cluster in this realm and its clients need to their settings.
func (r *Realm) secure(t testing.TB, clients, servers map[string]string) {
	keytab, principal := filepath.Join(r.dir, "hdfs.keytab"), "hdfs/localhost@"+realmName
	r.run(t, "kadmin.local", "ktadd", "-k", keytab, "hdfs/localhost", "HTTP/localhost")
	clients["hadoop.security.authentication"] = "kerberos"
	clients["dfs.data.transfer.protection"] = "privacy"
	clients["dfs.namenode.kerberos.principal"] = principal
	servers["dfs.datanode.kerberos.principal"] = principal
	servers["dfs.web.authentication.kerberos.principal"] = "HTTP/localhost@" + realmName
	servers["dfs.namenode.keytab.file"], servers["dfs.datanode.keytab.file"] = keytab, keytab
	servers["dfs.block.access.token.enable"] = "true"
	servers["dfs.encrypt.data.transfer.cipher.suites"] = "AES/CTR/NoPadding"
	servers["ignore.secure.ports.for.testing"] = "true"
}

// Keytab gives User a new key, and writes it to a file. Earlier keys stop
// working, and tickets from now on have that lifetime.
func (r *Realm) Keytab(t testing.TB, file string, lifetime time.Duration) {
	t.Helper()
	r.run(t, "kadmin.local", "modify_principal", "-maxlife", fmt.Sprintf("%.0fs", lifetime.Seconds()), User)
	r.run(t, "kadmin.local", "ktadd", "-k", file+".new", User)
	testkit.Must(t, os.Rename(file+".new", file))
}

// Kinit gives User a new key, and writes a ticket of that lifetime to a cache file.
func (r *Realm) Kinit(t testing.TB, file string, lifetime time.Duration) {
	t.Helper()
	keytab := filepath.Join(r.dir, "kinit.keytab")
	r.Keytab(t, keytab, lifetime)
	r.run(t, "kinit", "-k", "-t", keytab, "-c", "FILE:"+file, User)
}
