package remote_test

import (
	"os"
	"testing"

	"ndfs/internal/testkit"
	"ndfs/internal/testkit/hadoop"
)

// The other tests of doctor are in integration/doctor. This one shares the cluster.
func TestDoctorOnHDFS(t *testing.T) {
	cluster := hadoop.Shared(t)
	dir := cluster.NewDir(t)
	cluster.Put(t, dir+"/notes", []byte("text"))
	cluster.Mkdir(t, dir+"/private", 0o700)

	sound := testkit.NDFS(t, "doctor", cluster.URL(dir))
	sound.Env = append(os.Environ(), cluster.Env()...)
	testkit.Contains(t, testkit.Output(t, sound), "listed 2 names and read a byte")

	refused := testkit.NDFS(t, "doctor", cluster.URL(dir+"/private"))
	refused.Env = append(sound.Environ(), "HADOOP_USER_NAME=stranger")
	testkit.Contains(t, testkit.Fails(t, refused, 1).Stdout, "FAIL  credentials", "HADOOP_USER_NAME")
}
