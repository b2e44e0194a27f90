#!/usr/bin/env bash
# Runs each part of the shop as an OS process of its own, on the broker at WARREN_URL.
# With a COMMAND, that runs instead of the customers, while a crowd keeps ordering.
set -euo pipefail
shop=${1:?Usage: run-apart.sh PATH-TO-SHOP [COMMAND...]}
shift

services=()
trap '((${#services[@]} == 0)) || kill "${services[@]}" 2>/dev/null || true; wait' EXIT

# Each service writes its lines to our standard output, and `ready` to its standard error.
parts=(stock orders-1 orders-2 orders-3)
if (($#)); then
    parts+=(crowd)
    exec {output}>/dev/null
else
    exec {output}>&1
    set -- "$shop" customers
fi
for part in "${parts[@]}"; do
    exec {errors}< <(exec "$shop" "$part" 2>&1 >&"$output")
    service=$!
    read -r -u "$errors" line
    [[ $line == ready ]] || { echo "$line" >&2 && exit 1; }
    services+=("$service")
    cat <&"$errors" >&2 &
done

"$@"
