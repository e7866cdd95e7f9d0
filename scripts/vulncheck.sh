#!/usr/bin/env bash
# vulncheck.sh URL [PACKAGE...] fails if the packages call code that the
# vulnerability database at URL lists. It skips, aloud, if that is out of reach.
set -euo pipefail
database=$1
shift

status=0
why=$(curl --fail --silent --show-error --location --max-time 20 --output /dev/null "$database/index/db.json" 2>&1) || status=$?
case $status in
0) exec "$(dirname "$0")/../.tools/bin/govulncheck" -db "$database" "$@" ;;
126 | 127) echo "vulncheck needs curl: $why" >&2 && exit 1 ;;
*) echo "SKIPPED: govulncheck, since $database cannot be reached: $why" >&2 ;;
esac
