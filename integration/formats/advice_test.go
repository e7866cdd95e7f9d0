package formats

import (
	"strings"
	"testing"

	"ndfs/internal/testkit"
)

func TestAURLWithOneSlashGetsAHint(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, path := range []string{"s3:/bucket", "s3:/bucket/m.pt", "hdfs:/models"} {
		checkFails(t, "ls", path, "with two slashes")
	}
	if result := testkit.Fails(t, testkit.NDFS(t, "ls", "file"), 1, "no such file"); strings.Contains(result.Stderr, "slashes") {
		t.Errorf("a plain name gives %s", result.Stderr)
	}
}

func TestAnUnknownShellIsAWrongCall(t *testing.T) {
	testkit.Fails(t, testkit.NDFS(t, "completion", "tcsh"), 2, `unknown shell "tcsh"`, "bash")
	testkit.Contains(t, testkit.Run(t, "completion", "bash"), "__start_ndfs")
}
