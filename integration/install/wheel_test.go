package install

import (
	"path/filepath"
	"testing"

	"ndfs/internal/testkit"
	"ndfs/internal/testkit/minio"
)

// aloneScript installs a wheel as an ordinary user, who can open neither /dev/fuse nor
// the checkout. The new environment takes pip and NumPy from its interpreter.
const aloneScript = `
conda=$1 checkout=$2 wheel=$3 url=$4; shift 4
rm ndfs && chmod 000 devices/fuse && cp "$wheel" .
mkdir conda && mount --bind "$conda" conda
mount -t tmpfs -o mode=000 tmpfs "$checkout"
alone() { user env HOME="$PWD" PATH="$PWD/env/bin" "$@"; }
alone conda/bin/python -m venv --system-site-packages --without-pip env
alone python -m pip install --quiet --no-index ndfs-*.whl
alone "$@" python -I -c '
import os, shutil, sys, ndfs
assert os.getuid() != 0 and not shutil.which("ndfs") and not os.access("/dev/fuse", os.R_OK)
weights = ndfs.load(sys.argv[1] + "/model.params")
weights["t1"].tofile("loaded.raw")
ndfs.save(sys.argv[1] + "/saved.safetensors", weights)' "$url"
alone "$@" python -m ndfs cat "$url/saved.safetensors/t1.raw" >saved.raw
cmp t1.raw loaded.raw && cmp t1.raw saved.raw
`

// checkWheelAlone loads from S3, and saves there, with nothing but a wheel.
func checkWheelAlone(t *testing.T, wheel string) {
	dir, bucket, arrays := t.TempDir(), minio.NewBucket(t), testkit.Arrays(2, 64, 32)
	testkit.WriteParams(t, filepath.Join(dir, "model.params"), arrays...)
	bucket.PutFile(t, "m/model.params", filepath.Join(dir, "model.params"))
	testkit.WriteFile(t, filepath.Join(dir, "t1.raw"), arrays[1].Bytes())
	args := []string{testkit.Tool(t, "conda"), testkit.Root(), wheel, bucket.URL("m")}
	testkit.Sandbox(t, dir, aloneScript, append(args, bucket.Env()...)...)
}
