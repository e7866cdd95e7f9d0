// Package hadoop runs a real HDFS cluster on loopback, with two datanodes that
// each hold every block.
//
//	cluster := hadoop.Shared(t)
//	dir := cluster.NewDir(t)
//	cluster.Put(t, dir+"/model.params", data)
//	// run ndfs on cluster.URL(dir), with cluster.Env() added to its environment
package hadoop

import (
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"ndfs/internal/testkit"
	"ndfs/internal/testkit/proxy"
	"ndfs/internal/testkit/server"
)

const (
	// BlockSize is small, so that tensors cross blocks.
	BlockSize = 1 << 20
	// User is whom Env names. Unlike the cluster's owner, it is bound by permissions.
	User = "trainer"

	nameservice = "models"
)

// Options say what kind of cluster to start.
type Options struct {
	// HA runs two namenodes as one nameservice.
	HA bool
	// Kerberos puts the cluster in a realm of its own, and encrypts its data connections.
	Kerberos bool
	// Optimised turns on the JVM's second compiler, which slows its start.
	Optimised bool
}

// Cluster is one JVM that runs all the nodes.
type Cluster struct {
	// Authority is what follows hdfs:// in a URL.
	Authority string
	// Namenodes and Datanodes are hosts and ports. The first namenode starts active.
	Namenodes, Datanodes []string
	// Realm is nil without Kerberos.
	Realm *Realm

	dir, control string
	settings     map[string]string // that a client shares
	stop         func()
}

var shared struct {
	sync.Mutex
	cluster *Cluster
}

// Shared returns the plain cluster that all tests of this binary share.
func Shared(t testing.TB) *Cluster {
	t.Helper()
	shared.Lock()
	defer shared.Unlock()
	if shared.cluster == nil {
		shared.cluster = launch(t, Options{})
	}
	return shared.cluster
}

// Start runs a cluster for one test.
func Start(t testing.TB, opts Options) *Cluster {
	t.Helper()
	c := launch(t, opts)
	t.Cleanup(c.stop)
	return c
}

func launch(t testing.TB, opts Options) *Cluster {
	t.Helper()
	dir, err := server.TempDir("hadoop")
	testkit.Must(t, err)
	control, err := server.FreeAddress()
	testkit.Must(t, err)
	c := &Cluster{dir: dir, control: control, settings: map[string]string{}}
	own := map[string]string{
		"dfs.blocksize": fmt.Sprint(BlockSize), "dfs.replication": "2", "hadoop.tmp.dir": dir,
		"dfs.namenode.safemode.extension": "0", "dfs.namenode.redundancy.considerLoad": "false",
		"dfs.client.block.write.locateFollowingBlock.initial.delay.ms": "10", "dfs.client.block.write.locateFollowingBlock.retries": "12",
		"hadoop.security.group.mapping": "org.apache.hadoop.security.NullGroupsMapping",
	}
	// Each datanode gives an address of its own as its name, and listens on 127.0.0.1. See Proxied.
	flags, namenodes, hosts := []string{"-XX:TieredStopAtLevel=1"}, "1", []string{"127.0.0.2", "127.0.0.3"}
	if opts.Optimised {
		flags = nil
	}
	if opts.HA {
		namenodes = "2"
	}
	if opts.Kerberos {
		c.Realm = startRealm(t)
		c.Realm.secure(t, c.settings, own)
		flags, hosts = append(flags, "-Djava.security.krb5.conf="+c.Realm.config()), []string{"localhost", "localhost"}
	}
	maps.Copy(own, c.settings)
	writeSite(t, dir, own)
	_, port, _ := net.SplitHostPort(control)
	command := append(java(t, dir, "Cluster.java", flags...), append([]string{port, namenodes}, hosts...)...)
	process, err := server.Start(dir, []string{"HADOOP_USER_NAME=hdfs"}, command...)
	testkit.Must(t, err)
	c.stop = process.Stop
	testkit.Must(t, process.Await(func() error {
		_, err := c.send(nil, "namenodes")
		return err
	}))
	c.Namenodes, c.Datanodes = c.lines(t, "namenodes"), c.lines(t, "datanodes")
	c.Authority = c.Namenodes[0]
	if opts.HA {
		c.Authority = nameservice
	}
	writeSite(t, filepath.Join(dir, "client"), c.clientSettings(c.Namenodes))
	return c
}

// java returns the command that runs one of this package's programs, configured by dir.
func java(t testing.TB, dir, program string, flags ...string) []string {
	command := []string{
		"java", "-cp", dir + ":" + testkit.Tool(t, "hadoop") + "/*", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Xmx1g",
		"-Djava.io.tmpdir=" + dir, "-Djava.net.preferIPv4Stack=true", "-Dorg.slf4j.simpleLogger.defaultLogLevel=error",
		"-Dsun.net.httpserver.nodelay=true", "--add-opens=java.base/java.lang=ALL-UNNAMED",
	}
	return append(append(command, flags...), filepath.Join(testkit.Root(), "internal", "testkit", "hadoop", program))
}

func (c *Cluster) clientSettings(namenodes []string) map[string]string {
	settings := maps.Clone(c.settings)
	settings["fs.defaultFS"] = "hdfs://" + nameservice
	settings["dfs.nameservices"] = nameservice
	var ids []string
	for i, address := range namenodes {
		ids = append(ids, fmt.Sprint("nn", i))
		settings["dfs.namenode.rpc-address."+nameservice+"."+ids[i]] = address
	}
	settings["dfs.ha.namenodes."+nameservice] = strings.Join(ids, ",")
	return settings
}

func writeSite(t testing.TB, dir string, settings map[string]string) {
	t.Helper()
	text := "<configuration>\n"
	for name, value := range settings {
		text += fmt.Sprintf("<property><name>%s</name><value>%s</value></property>\n", name, value)
	}
	testkit.Must(t, os.MkdirAll(dir, 0o700))
	for _, name := range []string{"core-site.xml", "hdfs-site.xml"} {
		testkit.Must(t, os.WriteFile(filepath.Join(dir, name), []byte(text+"</configuration>\n"), 0o600))
	}
}

// URL returns the hdfs:// location of a path.
func (c *Cluster) URL(path string) string { return "hdfs://" + c.Authority + path }

// Env returns the variables that lead a client to this cluster, with no Kerberos credentials.
func (c *Cluster) Env() []string { return c.env(filepath.Join(c.dir, "client")) }

func (c *Cluster) env(configuration string) []string {
	env := []string{
		"HADOOP_CONF_DIR=" + configuration, "HADOOP_USER_NAME=" + User,
		"KRB5CCNAME=" + filepath.Join(c.dir, "no-ticket"), "KRB5_CLIENT_KTNAME=", "KRB5KEYTAB=", "KRB5PRINCIPAL=",
	}
	if c.Realm != nil {
		env = append(env, "KRB5_CONFIG="+c.Realm.config())
	}
	return env
}

// Links are proxies in front of each node.
type Links struct {
	Namenodes, Datanodes []*proxy.Proxy
	// Env leads a client through them, when its URL is hdfs:///path.
	Env []string
}

// Proxied starts proxies for one test at a time. Under Kerberos only the namenodes get one.
func (c *Cluster) Proxied(t testing.TB) Links {
	t.Helper()
	var links Links
	var addresses []string
	for i, address := range c.Namenodes {
		links.Namenodes = append(links.Namenodes, proxy.TCP(t, "127.0.0.1:0", address))
		addresses = append(addresses, links.Namenodes[i].Addr())
	}
	settings := c.clientSettings(addresses)
	if c.Realm == nil {
		settings["dfs.client.use.datanode.hostname"] = "true"
		for _, address := range c.Datanodes {
			_, port, _ := net.SplitHostPort(address)
			links.Datanodes = append(links.Datanodes, proxy.TCP(t, address, "127.0.0.1:"+port))
		}
	}
	dir := t.TempDir()
	writeSite(t, dir, settings)
	links.Env = c.env(dir)
	return links
}
