#!/usr/bin/env bash
# Runs each part of the shop as an OS process of its own, on the broker at WARREN_URL.
set -euo pipefail
shop=${1:?Usage: run-apart.sh PATH-TO-SHOP}

services=()
trap '((${#services[@]} == 0)) || kill "${services[@]}"; wait' EXIT

# Each service writes its story to our standard output, and `ready` to its standard error.
exec {story}>&1
for part in stock orders-1 orders-2 orders-3; do
    exec {notices}< <(exec "$shop" "$part" 2>&1 >&"$story")
    service=$!
    read -r -u "$notices" notice
    [[ $notice == ready ]] || { echo "$notice" >&2 && exit 1; }
    services+=("$service")
    cat <&"$notices" >&2 &
done

"$shop" customers
