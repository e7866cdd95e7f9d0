#!/usr/bin/env bash
# The test runner, which counts what ran and names what was skipped.
. "$(dirname "$0")/common.sh"

go_tool gotest.tools/gotestsum@v1.13.0
mark_done
