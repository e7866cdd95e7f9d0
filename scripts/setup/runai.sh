#!/usr/bin/env bash
# A peer for the benchmark of loading from S3. It takes PyTorch and NumPy from
# the conda environment, and stays in a folder of its own, for PYTHONPATH.
. "$(dirname "$0")/common.sh"

rm -rf "$tools/runai"
"$tools/conda/bin/pip" install --quiet --root-user-action=ignore --no-deps --target "$tools/runai" \
	runai-model-streamer==0.18.0 runai-model-streamer-s3==0.18.0 humanize==4.17.0 boto3==1.45.8 botocore==1.45.8 \
	jmespath==1.1.0 python-dateutil==4.0.0 s3transfer==0.19.5 tzdata==2026.6 urllib3==2.8.1
mark_done
