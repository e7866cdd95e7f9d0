#!/usr/bin/env bash
# MXNet needs an old NumPy, so it gets an environment of its own.
. "$(dirname "$0")/common.sh"

conda_env mxnet python=3.10.22 pip=26.2.1 libgomp=16.2.0 libgfortran5=16.2.0
"$tools/mxnet/bin/pip" install --quiet --root-user-action=ignore mxnet==1.9.1 numpy==1.23.5 safetensors==0.8.0
mark_done
