#!/usr/bin/env bash
# nfpm builds the Debian package.
. "$(dirname "$0")/common.sh"

go_tool github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.48.0
mark_done
