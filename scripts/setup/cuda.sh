#!/usr/bin/env bash
# NVIDIA's header, which the test double is built against and our own
# declarations are compared with. It is proprietary, so it stays in .tools.
. "$(dirname "$0")/common.sh"

rm -rf "$tools/cuda"
"$tools/conda/bin/pip" install --quiet --root-user-action=ignore --no-deps --target "$tools/cuda" nvidia-cuda-runtime==13.2.86
ln -s nvidia/cu13/include "$tools/cuda/include"
test -f "$tools/cuda/include/cuda.h"
mark_done
