#!/usr/bin/env bash
# A peer for the benchmark of loading from S3.
. "$(dirname "$0")/common.sh"

conda_env s5cmd s5cmd=2.3.0
mark_done
