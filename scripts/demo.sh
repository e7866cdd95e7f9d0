#!/usr/bin/env bash
# Runs the example under "Try it" in the README on a small checkpoint, in a scratch folder.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
PATH=$(dirname "${NDFS_BINARY:-$root/build/ndfs}"):$PATH
scratch=$(mktemp -d)
cd "$scratch"
trap 'ndfs unmount --force mnt 2>/dev/null || true; rm -rf --one-file-system "$scratch"' EXIT

mkdir checkpoints mnt
"$root/scripts/tiny-checkpoint.sh" >checkpoints/tiny.params
while read -r command; do
	echo "\$ $command"
	eval "$command" </dev/null
done < <(sed -n '/^## Try it/,$s/^\$ //p' "$root/README.md")
