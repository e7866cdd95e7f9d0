#!/usr/bin/env bash
# A real web server for the tests of https://. Debian's package would start a service.
. "$(dirname "$0")/common.sh"

conda_env nginx nginx=1.31.1
mark_done
