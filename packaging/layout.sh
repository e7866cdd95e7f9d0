#!/usr/bin/env bash
# layout.sh BINARY DESTDIR PREFIX installs all that belongs beneath PREFIX: the
# program, its man pages, its shell completions and the systemd unit.
set -euo pipefail
binary=$1 prefix=$3 root=$2$3
here=$(dirname "$0")
made=$(mktemp -d)
trap 'rm -rf "$made"' EXIT
umask 022

# put FILE PATH [MODE] replaces and never overwrites, so a running daemon is safe.
put() { install -D -m "${3:-644}" "$1" "$root/$2"; }

# put_output PATH COMMAND... installs what the command prints.
put_output() {
	"${@:2}" >"$made/output"
	put "$made/output" "$1"
}

put "$binary" bin/ndfs 755
put_output lib/systemd/system/ndfs@.service sed "s|@BINDIR@|$prefix/bin|" "$here/ndfs@.service.in"
put_output share/bash-completion/completions/ndfs "$binary" completion bash
put_output share/fish/vendor_completions.d/ndfs.fish "$binary" completion fish
put_output "share/zsh/${ZSH_FOLDER:-site-functions}/_ndfs" "$binary" completion zsh

"$binary" man-pages "$made"
for page in "$made"/*.1 "$here/mount.ndfs.8"; do
	put_output "share/man/man${page##*.}/${page##*/}.gz" gzip -9nc "$page"
done
