#!/usr/bin/env bash
# govulncheck looks for known vulnerabilities in the code that ndfs calls.
. "$(dirname "$0")/common.sh"

go_tool golang.org/x/vuln/cmd/govulncheck@v1.10.0
mark_done
