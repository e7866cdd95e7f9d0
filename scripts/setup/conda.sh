#!/usr/bin/env bash
# The libraries that judge ndfs, the S3 server, a peer, and the linters.
. "$(dirname "$0")/common.sh"

conda_env conda python=3.12.15 pip=26.2.1 setuptools=81.0.0 wheel=0.48.0 pytest=9.1.1 \
	numpy=2.5.4 ml_dtypes=0.5.4 scipy=1.18.1 'pytorch=2.13.0=cpu*' safetensors=0.8.0 gguf=0.17.1 transformers=5.17.0 \
	timm=1.0.27 'torchvision=0.28.0=cpu*' zstandard=0.25.0 \
	minio-server=2025.01.20.14.49.07 rclone=1.73.3 golangci-lint=2.12.2 ruff=0.16.9 mypy=1.20.0
# conda-forge builds onnx and PyTorch against different versions of libprotobuf.
"$tools/conda/bin/pip" install --quiet --root-user-action=ignore --no-deps onnx==1.24.0 protobuf==7.37.1
mark_done
