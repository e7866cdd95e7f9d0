#!/usr/bin/env bash
# Prints an MXNet checkpoint of two small tensors, with no help from MXNet.
set -euo pipefail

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
