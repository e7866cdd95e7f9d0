# shellcheck shell=bash
# Sourced by each set-up script. Everything is installed beneath .tools.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
tools=$PWD/.tools
mkdir -p "$tools"

# need PROGRAM HINT stops with advice when a program is missing.
need() {
	command -v "$1" >/dev/null || { echo "set-up needs $1: $2" >&2; exit 1; }
}

# conda_env NAME SPEC... makes .tools/NAME from conda-forge.
conda_env() {
	need micromamba "see https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html"
	local prefix=$tools/$1
	shift
	rm -rf "$prefix"
	micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@"
}

# go_tool PACKAGE@VERSION builds a program for this host into .tools/bin.
go_tool() {
	need go "see https://go.dev/doc/install"
	env -u GOOS -u GOARCH GOBIN="$tools/bin" go install "$1"
}

# A script runs again only when its text has changed.
stamp=$tools/$(basename "$0").done
if cmp -s "scripts/setup/$(basename "$0")" "$stamp"; then exit 0; fi
mark_done() { cp "scripts/setup/$(basename "$0")" "$stamp"; }
