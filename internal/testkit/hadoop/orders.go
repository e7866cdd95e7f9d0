package hadoop

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"ndfs/internal/testkit"
)

// send has Hadoop's own client carry out an order of Cluster.java, as the cluster's owner.
func (c *Cluster) send(body io.Reader, words ...string) ([]byte, error) {
	var query []string
	for _, word := range words {
		query = append(query, url.QueryEscape(word))
	}
	// The server closes idle connections, and a POST on such a one is not repeated.
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	reply, err := client.Post("http://"+c.control+"/?"+strings.Join(query, "&"), "", body)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	data, err := io.ReadAll(reply.Body)
	if reply.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%q: %s", words, data)
	}
	return data, err
}

func (c *Cluster) order(t testing.TB, body io.Reader, words ...string) []byte {
	t.Helper()
	data, err := c.send(body, words...)
	testkit.Must(t, err)
	return data
}

func (c *Cluster) lines(t testing.TB, words ...string) []string {
	t.Helper()
	return strings.FieldsFunc(string(c.order(t, nil, words...)), func(r rune) bool { return r == '\n' })
}

// NewDir makes an empty folder in which anyone may write.
func (c *Cluster) NewDir(t testing.TB) string {
	t.Helper()
	dir := "/" + rand.Text()[:10]
	c.Mkdir(t, dir, 0o777)
	return dir
}

// Mkdir makes a folder and its parents, or only changes its mode.
func (c *Cluster) Mkdir(t testing.TB, path string, mode os.FileMode) {
	t.Helper()
	c.order(t, nil, "mkdir", path)
	c.order(t, nil, "chmod", path, fmt.Sprintf("%o", mode))
}

// Mode returns the permissions of a file or folder.
func (c *Cluster) Mode(t testing.TB, path string) os.FileMode {
	t.Helper()
	mode, err := strconv.Atoi(string(c.order(t, nil, "mode", path)))
	testkit.Must(t, err)
	return os.FileMode(mode)
}

// Put writes a file and its parents, or replaces it with a new one.
func (c *Cluster) Put(t testing.TB, path string, data []byte) {
	t.Helper()
	c.order(t, bytes.NewReader(data), "put", path, "2", fmt.Sprint(BlockSize))
}

// PutLarge is Put with one replica, in blocks of Hadoop's usual size.
func (c *Cluster) PutLarge(t testing.TB, path string, data []byte) {
	t.Helper()
	c.order(t, bytes.NewReader(data), "put", path, "1", fmt.Sprint(128<<20))
}

// Rewrite truncates a file and appends to it, so that it keeps its id.
func (c *Cluster) Rewrite(t testing.TB, path string, data []byte) {
	t.Helper()
	c.order(t, bytes.NewReader(data), "rewrite", path)
}

// Get returns a file's bytes.
func (c *Cluster) Get(t testing.TB, path string) []byte {
	t.Helper()
	return c.order(t, nil, "get", path)
}

// TryGet is Get for a file that may have gone.
func (c *Cluster) TryGet(path string) ([]byte, error) { return c.send(nil, "get", path) }

// Names lists a folder.
func (c *Cluster) Names(t testing.TB, dir string) []string {
	t.Helper()
	return c.lines(t, "list", dir)
}

// Remove deletes a file or folder.
func (c *Cluster) Remove(t testing.TB, path string) {
	t.Helper()
	c.order(t, nil, "remove", path)
}

// Snapshot keeps a folder as it is now, at dir/.snapshot/name.
func (c *Cluster) Snapshot(t testing.TB, dir, name string) {
	t.Helper()
	c.order(t, nil, "snapshot", dir, name)
}

// ErasureCode makes the files that are written in a folder from now on erasure-coded.
func (c *Cluster) ErasureCode(t testing.TB, dir string) {
	t.Helper()
	c.order(t, nil, "erasure-code", dir)
}

// Failover swaps the roles of an HA pair.
func (c *Cluster) Failover(t testing.TB) {
	t.Helper()
	c.order(t, nil, "failover")
}

// StopDatanode stops one of Datanodes until restart is called.
func (c *Cluster) StopDatanode(t testing.TB, i int) (restart func()) {
	t.Helper()
	c.order(t, nil, "stop-datanode", c.Datanodes[i])
	return func() { c.order(t, nil, "start-datanode", c.Datanodes[i]) }
}

// Cat returns how long `hdfs dfs -cat` takes to send a file to /dev/null, without the JVM's start.
func (c *Cluster) Cat(t testing.TB, path string) time.Duration {
	t.Helper()
	command := java(t, t.TempDir(), "Cat.java")
	cmd := testkit.Command(t, command[0], append(command[1:], c.URL(path))...)
	var log strings.Builder
	cmd.Stderr = &log
	if err := cmd.Run(); err != nil {
		t.Fatalf("%v\n%s", err, &log)
	}
	_, elapsed, _ := strings.Cut(log.String(), "elapsed ")
	taken, err := time.ParseDuration(strings.TrimSpace(elapsed))
	testkit.Must(t, err)
	return taken
}
