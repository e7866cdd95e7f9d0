#!/usr/bin/env bash
# dist.sh BINARY DIR writes the Debian package, the tarball and the client's
# wheel into DIR. `make dist` runs it, and sets NFPM, PYTHON and PIP_FLAGS.
set -euo pipefail
binary=$1 out=$(realpath -m "$2") nfpm=$(realpath "$NFPM")
here=$(realpath "$(dirname "$0")")
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
mkdir -p "$out"

version=$("$binary" --version)
version=${version##* }
version=${version#v} # a Debian version starts with a digit
arch=$(go env GOARCH)

# oldest_libc prints the dependency, which a binary built without cgo lacks.
oldest_libc() {
	grep -aoE 'GLIBC_[0-9]+(\.[0-9]+)+' "$binary" | sort -V | sed -n '$s/GLIBC_\(.*\)/libc6 (>= \1)/p' || true
}

deb() {
	ZSH_FOLDER=vendor-completions "$here/layout.sh" "$binary" "$stage/deb" /usr
	local libc
	libc=$(oldest_libc)
	(cd "$stage/deb" && DEB_VERSION=$version ARCH=$arch LIBC=$libc MAINTAINER=${MAINTAINER:-ndfs maintainers} \
		"$nfpm" package --config "$here/nfpm.yaml" --packager deb --target "$out")
}

# The tarball has no sbin: unpacking one over / could replace the link /sbin.
tarball() {
	local name=ndfs-$version-linux-$arch
	"$here/layout.sh" "$binary" "$stage/tar" /usr/local
	mv "$stage/tar/usr/local" "$stage/$name"
	tar -C "$stage" --sort=name --owner=0 --group=0 --numeric-owner -czf "$out/$name.tar.gz" "$name"
	echo "created $out/$name.tar.gz"
}

# The wheel is built from a copy, lest files left by an earlier build get into it.
wheel() {
	mkdir "$stage/python"
	tar -C "$here/../python" --exclude=./build --exclude='*.egg-info' --exclude=__pycache__ -c . | tar -C "$stage/python" -x
	# shellcheck disable=SC2086 # several flags, or none
	"$PYTHON" -m pip wheel --quiet --no-deps $PIP_FLAGS --wheel-dir "$out" "$stage/python"
	echo created "$out"/ndfs-*.whl
}

rm -f "$out"/ndfs_*.deb "$out"/ndfs-*.tar.gz "$out"/ndfs-*.whl
deb
tarball
wheel
