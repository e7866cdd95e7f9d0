#!/usr/bin/env bash
# wheel.sh BINARY DIR writes the client's wheel, with the binary inside, into DIR.
# `make wheel` runs it, and sets PYTHON and PIP_FLAGS.
set -euo pipefail
binary=$(realpath "$1") out=$(realpath -m "$2")
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
mkdir -p "$out"
rm -f "$out"/ndfs-*.whl

# The wheel is built from a copy, lest files left by an earlier build get into it.
tar -C "$(dirname "$0")/../python" --exclude=./build --exclude='*.egg-info' --exclude=__pycache__ -c . | tar -C "$stage" -x
# shellcheck disable=SC2086 # several flags, or none
NDFS_WHEEL_BINARY=$binary "$PYTHON" -m pip wheel --quiet --no-deps $PIP_FLAGS --wheel-dir "$out" "$stage"
echo created "$out"/ndfs-*.whl
