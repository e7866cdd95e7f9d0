package stores_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"ndfs/internal/stores"
	"ndfs/internal/testkit"
)

func TestParse(t *testing.T) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	testkit.Must(t, err)
	testkit.Must(t, os.MkdirAll(dir+"/a/b", 0o755))
	testkit.Must(t, os.Symlink("a/b", dir+"/link"))
	t.Chdir(dir)
	for source, want := range map[string]string{
		"m.params/a%2Fb.npy":      dir + "/m.params/a%2Fb.npy",
		"./odd://name/":           dir + "/odd:/name",
		"link/../m.params":        dir + "/a/m.params",
		"file:///my%20models":     "/my models",
		"file://localhost/100%":   "/100%",
		"S3://bucket":             "s3://bucket",
		"s3://bucket/a%20b?c#d/":  "s3://bucket/a%20b?c#d",
		"hdfs:///models":          "hdfs:///models",
		"hdfs://node:8020//a/./b": "hdfs://node:8020/a/b",
	} {
		if got, err := stores.Parse(source); got.String() != want || err != nil {
			t.Errorf("%s: %s, %v; want %s", source, got, err, want)
		}
	}
	for _, source := range []string{"", "gs://bucket", "file://relative/path", "s3://key:se/cret@bucket", "hdfs://user@node/a"} {
		if got, err := stores.Parse(source); !errors.Is(err, fs.ErrInvalid) {
			t.Errorf("%q was taken for %s: %v", source, got, err)
		}
	}
}

func TestJoinKeepsTheName(t *testing.T) {
	for _, dir := range []string{"/a", "/a/", "file:///a", "s3://bucket/a"} {
		if got, err := stores.Parse(stores.Join(dir, "w%2Fb.npy")); got.Path != "/a/w%2Fb.npy" || err != nil {
			t.Errorf("in %s: %+v, %v", dir, got, err)
		}
	}
}
