#!/usr/bin/env bash
set -euo pipefail
if (($# < 3)); then
    echo "usage: $0 CONFIG CHECKPOINT RANKS [options of mmocc test]" >&2
    exit 2
fi
source "$(dirname "$0")/ranks.sh"
launch_ranks "$3" test "$1" "$2" "${@:4}"
