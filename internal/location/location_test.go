package location_test

import (
	"os"
	"path/filepath"
	"testing"

	"ndfs/internal/location"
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
		if got, err := location.Parse(source); got.String() != want || err != nil {
			t.Errorf("%s: %s, %v; want %s", source, got, err, want)
		}
	}
	for _, source := range []string{"", "gs://bucket", "file://relative/path", "s3://key:se/cret@bucket", "hdfs://user@node/a"} {
		if got, err := location.Parse(source); err == nil {
			t.Errorf("%q was taken for %s", source, got)
		}
	}
}
