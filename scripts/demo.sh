#!/usr/bin/env bash
# Writes a small MXNet checkpoint, mounts it, and looks at it with plain tools.
set -euo pipefail
PATH=$(cd "$(dirname "$0")/../build" && pwd):$PATH
scratch=$(mktemp -d)
cd "$scratch"
mkdir checkpoints mnt
trap 'ndfs unmount --force mnt 2>/dev/null || true; rm -rf --one-file-system "$scratch"' EXIT

# put WIDTH NUMBER... writes little-endian integers.
put() {
	local width=$1 number byte
	for number in "${@:2}"; do
		for ((byte = 0; byte < width; byte++)); do
			printf '%b' "\\x$(printf %02x $((number >> 8 * byte & 255)))"
		done
	done
}

# array SIZE... writes the header of a float32 array.
array() {
	put 4 0xF993FAC9 0 $#
	put 8 "$@"
	put 4 1 0 0
}

{
	put 8 0x112 0 2
	array 2 3
	put 4 0x3f000000 0xbfc00000 0x40000000 0x3e800000 0x40400000 0xc0800000
	array 2
	put 4 0x3f800000 0xbf800000
	put 8 2
	for name in arg:fc_weight arg:fc_bias; do
		put 8 ${#name}
		printf %s "$name"
	done
} >checkpoints/tiny-0000.params

while read -r command; do
	echo "\$ $command"
	eval "$command" </dev/null
done <<'COMMANDS'
ndfs mount checkpoints mnt
ls mnt/tiny-0000.params
cat mnt/tiny-0000.params/arg:fc_weight.txt
cat mnt/tiny-0000.params/arg:fc_weight@1@float16.txt
dd if=mnt/tiny-0000.params/arg:fc_bias.raw status=none | od -An -f
ndfs ls mnt/tiny-0000.params
ndfs save tiny.safetensors mnt/tiny-0000.params
ndfs verify tiny.safetensors
ndfs unmount mnt
COMMANDS
