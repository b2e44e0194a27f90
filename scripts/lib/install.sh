# Installs packages as root. Debian starts a server as it installs it, but Warren's scripts bring
# their own, so RabbitMQ, PostgreSQL or NATS, if installed here, is neither started nor enabled.
# shellcheck shell=bash
set -euo pipefail

readonly POLICY=/usr/sbin/policy-rc.d

installs_broker=false
[[ " $* " != *" rabbitmq-server "* ]] || installs_broker=true
installs_postgres=false
[[ " $* " != *" postgresql "* || -d /usr/lib/postgresql ]] || installs_postgres=true
installs_nats=false
[[ " $* " != *" nats-server "* ]] || installs_nats=true
had_erlang=false
! command -v epmd >/dev/null || had_erlang=true

if { $installs_broker || $installs_postgres || $installs_nats; } &&
    [[ ! -e $POLICY && ! -L $POLICY ]]; then
    trap 'rm -f "$POLICY"' EXIT
    printf '#!/bin/sh\nexit 101\n' >"$POLICY" # 101: the action is forbidden.
    chmod +x "$POLICY"
fi

# One unreachable source fails the update, yet the packages may well come from the others.
apt-get update -qq || true
DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends \
    -o DPkg::Lock::Timeout=120 "$@" >/dev/null

if $installs_broker; then
    if command -v systemctl >/dev/null; then
        systemctl disable rabbitmq-server.service || true
        $had_erlang || systemctl disable epmd.service epmd.socket || true
    fi
    update-rc.d rabbitmq-server disable || true
    echo "The system's RabbitMQ service is off. To use it: systemctl enable --now rabbitmq-server"
fi
if $installs_postgres; then
    if command -v systemctl >/dev/null; then
        systemctl disable postgresql.service || true
    fi
    update-rc.d postgresql disable || true
    echo "The system's PostgreSQL service is off. To use it: systemctl enable --now postgresql"
fi
if $installs_nats && command -v systemctl >/dev/null; then
    systemctl disable nats-server.service || true
    echo "The system's NATS service is off. To use it: systemctl enable --now nats-server"
fi
