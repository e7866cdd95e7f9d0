package remote_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"ndfs/internal/testkit"
	"ndfs/internal/testkit/hadoop"
	"ndfs/internal/testkit/minio"
	"ndfs/internal/testkit/proxy"
)

// refusesToMount returns the message, after checking that nothing is left mounted.
func (s *site) refusesToMount(source string, flags ...string) string {
	s.t.Helper()
	dir := s.t.TempDir()
	result := s.ndfs(append([]string{"mount", source, dir}, flags...)...)
	if testkit.IsMounted(dir) {
		testkit.Run(s.t, "unmount", "--force", dir)
		s.t.Errorf("%s was mounted", source)
	}
	if result.Status != 1 {
		s.t.Errorf("mounting %s gives %+v", source, result)
	}
	return result.Stderr
}

func TestS3RefusalsFailTheMountAtOnce(t *testing.T) {
	t.Parallel()
	const secret = "a-secret-that-is-wrong"
	bucket := minio.NewBucket(t)
	s := inBucket(t, bucket)
	s.put("bad.params", []byte("not a container"))
	env := s.env
	for _, tc := range []struct{ source, variable, flag, cause string }{
		{s.url, "AWS_SECRET_ACCESS_KEY=" + secret, "", "SignatureDoesNotMatch"},
		{s.url, "AWS_ACCESS_KEY_ID=" + secret, "", "InvalidAccessKeyId"},
		{s.url, "AWS_SESSION_TOKEN=" + secret, "", "token"},
		{s.url, "AWS_ACCESS_KEY_ID=", "", "no AWS credentials"},
		{s.url, "", "--no-sign-request", "AccessDenied"},
		{s.url, "", "--profile=absent", "absent"},
		{s.url, "", "--endpoint-url=http://me:" + secret + "@" + bucket.Addr, "no credentials"},
		{"s3://absent/models", "", "", "NoSuchBucket"},
		{s.url + "/absent", "", "", "does not exist"},
		{s.url + "/bad.params", "", "", "bad.params"},
	} {
		s.env = slices.Concat(env, strings.Fields(tc.variable))
		var message string
		counts := s.traffic(func() { message = s.refusesToMount(tc.source, strings.Fields(tc.flag)...) })
		if !strings.Contains(message, tc.cause) || strings.Contains(message, secret) || strings.Contains(message, bucket.SecretKey) || counts.Requests > 3 {
			t.Errorf("%+v: after %d requests: %s", tc, counts.Requests, message)
		}
	}
}

func TestHDFSRefusalsFailTheMountAtOnce(t *testing.T) {
	t.Parallel()
	s, cluster := onHDFS(t), hadoop.Shared(t)
	dir := cluster.NewDir(t)
	cluster.Mkdir(t, dir+"/private", 0o700)
	cluster.ErasureCode(t, dir)
	cluster.Put(t, dir+"/coded.params", []byte("abc"))
	for name, cause := range map[string]string{
		"absent": "does not exist", "private": "permission denied for HDFS user " + hadoop.User, "coded.params": "erasure-coded",
	} {
		if message := s.refusesToMount(cluster.URL(dir + "/" + name)); !strings.Contains(message, cause) || strings.Contains(message, "gave up") {
			t.Errorf("%s: %s", name, message)
		}
	}
	m := testkit.MountEnv(t, s.env, cluster.URL(dir))
	if _, err := os.ReadDir(m.Path("coded.params")); !errors.Is(err, syscall.EIO) {
		t.Errorf("listing an erasure-coded container gives %v", err)
	}
	testkit.Contains(t, testkit.Run(t, "status", m.Dir), "erasure-coded")
}

func TestAnUnreachableStoreIsAwaited(t *testing.T) {
	onEachStore(t, func(t *testing.T, s *site) {
		each(s.all, (*proxy.Proxy).Down)
		var message string
		if took := testkit.Timed(func() { message = s.refusesToMount(s.url, "--timeout", "1s") }); took < time.Second {
			t.Errorf("gave up after %v", took)
		}
		testkit.Contains(t, message, "connection refused", s.all[0].Addr())
		each(s.all, func(p *proxy.Proxy) { p.Set(proxy.Faults{RefuseEvery: 1}); p.Up() })
		go func() {
			for s.all[0].Counts().Refused < 3 && t.Context().Err() == nil {
				time.Sleep(10 * time.Millisecond)
			}
			each(s.all, func(p *proxy.Proxy) { p.Set(proxy.Faults{}) })
		}()
		testkit.Must(t, readTensors(s.mount().Path(modelName), model().tensors[1]))
	})
}

func writeProfile(t testing.TB, file, profile string, server *minio.Server) {
	testkit.WriteFile(t, file, fmt.Appendf(nil, "[%s]\naws_access_key_id = %s\naws_secret_access_key = %s\n", profile, server.AccessKey, server.SecretKey))
}

// renewal checks that a page cannot be read once expire has run, and can once renew has.
func renewal(t *testing.T, file *os.File, off int64, expire, renew func()) {
	t.Helper()
	expire()
	if err := readPage(t, file, model().data, off); !errors.Is(err, syscall.EACCES) {
		t.Errorf("with expired credentials, a read gives %v", err)
	}
	renew()
	testkit.Eventually(t, "a read with new credentials", func() bool { return readPage(t, file, model().data, off) == nil })
}

func TestARewrittenCredentialsFileIsPickedUp(t *testing.T) {
	t.Parallel()
	bucket, profiles := minio.Start(t, "").NewBucket(t), filepath.Join(t.TempDir(), "credentials")
	s, oldSecret := inBucket(t, bucket).withModel(), bucket.SecretKey
	writeProfile(t, profiles, "default", bucket.Server)
	s.env = append(s.env, "AWS_ACCESS_KEY_ID=", "AWS_SHARED_CREDENTIALS_FILE="+profiles)
	m := s.mount("--log-level", "debug")
	renewal(t, open(t, m.Path(modelName, ".ndfs/source")), 20*mib,
		func() { bucket.ChangeKeys(t) }, func() { writeProfile(t, profiles, "default", bucket.Server) })
	readModel(t, m)
	told := m.Log() + testkit.Run(t, "status", m.Dir, "--json")
	if testkit.Contains(t, told, "InvalidAccessKeyId"); strings.Contains(told, oldSecret) || strings.Contains(told, bucket.SecretKey) {
		t.Errorf("a secret shows in: %s", told)
	}
}

func TestASecureHighlyAvailableCluster(t *testing.T) {
	t.Parallel()
	cluster := hadoop.Start(t, hadoop.Options{HA: true, Kerberos: true})
	s, secrets := inCluster(t, cluster).withModel(), filepath.Join(t.TempDir(), "secrets")
	testkit.Contains(t, s.refusesToMount(s.url), "kinit")
	// A namenode looks at a ticket only when a connection is made.
	reconnect := func() { each(s.all, func(p *proxy.Proxy) { p.Down(); p.Up() }) }
	for variable, issue := range map[string]func(time.Duration){
		"KRB5CCNAME":         func(life time.Duration) { cluster.Realm.Kinit(t, secrets, life) },
		"KRB5_CLIENT_KTNAME": func(life time.Duration) { cluster.Realm.Keytab(t, secrets, life) },
	} {
		const life = 6 * time.Second
		issue(life)
		m := testkit.MountEnv(t, append(s.env, variable+"="+secrets), s.url)
		file := open(t, m.Path(modelName, ".ndfs/source"))
		testkit.Must(t, readPage(t, file, model().data, 0))
		renewal(t, file, 20*mib, func() {
			cluster.Realm.Keytab(t, secrets+".elsewhere", life)
			time.Sleep(life + hadoop.ClockSkew)
			reconnect()
		}, func() { issue(time.Hour) })
		cluster.Failover(t)
		readModel(t, m)
		file.Close()
		m.Unmount()
	}
}
