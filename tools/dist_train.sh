#!/usr/bin/env bash
set -euo pipefail
if (($# < 2)); then
    echo "usage: $0 CONFIG RANKS [options of mmocc train]" >&2
    exit 2
fi
source "$(dirname "$0")/ranks.sh"
launch_ranks "$2" train "$1" "${@:3}"
