#!/usr/bin/env bash
# Runs each part of the shop as an OS process of its own, on the broker at WARREN_URL.
# With a COMMAND, that runs instead of the customers, while a crowd keeps ordering.
set -euo pipefail
shop=${1:?Usage: run-apart.sh PATH-TO-SHOP [COMMAND...]}
shift

readonly KILLED=$((128 + 9))
folder=$(mktemp -d)
export SHOP_DB=$folder/shop.db

services=()
stop_services() {
    ((${#services[@]} == 0)) || kill "${services[@]}" 2>/dev/null || true
    wait
    rm -rf "$folder"
}
trap stop_services EXIT

# Starts a part again when it is killed, as systemd or Kubernetes would.
supervise() {
    set +e
    local is_stopping=false status=$KILLED
    trap 'is_stopping=true; kill $(jobs -p) 2>/dev/null' INT TERM
    while ((status == KILLED)) && ! $is_stopping; do
        "$shop" "$1" &
        ! $is_stopping || kill $!
        wait $! 2>/dev/null
        status=$?
        # The trap ends a wait early, before the part's own status is known.
        ! $is_stopping || { wait $! 2>/dev/null; status=$?; }
        ((status != KILLED)) ||
            printf '   %-10s OS process %d has died of SIGKILL, and is started again\n' "$1" $!
    done
}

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
    exec {errors}< <(supervise "$part" 2>&1 >&"$output")
    service=$!
    read -r -u "$errors" line
    [[ $line == ready ]] || { echo "$line" >&2 && exit 1; }
    services+=("$service")
    grep --line-buffered -vx ready <&"$errors" >&2 &
done

"$@"
