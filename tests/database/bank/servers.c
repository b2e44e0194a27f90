/* Cuts and restarts the bank's broker and database. The test's thread. */
#include "database/bank/servers.h"

#include "core/text.h"
#include "database/bank/programs.h"
#include "database/private_postgres.h"
#include "support/broker.h"
#include "support/proxy.h"

#include <poll.h>

enum { MOST_STALL_MS = 50, LEAST_OUTAGE_MS = 100, MOST_OUTAGE_MS = 300 };

void servers_open(struct servers *servers, int engine, bool are_private) {
    *servers = (struct servers){.engine = engine};
    if (are_private && engine == ON_POSTGRES)
        servers->postgres = private_postgres_open();
    if (are_private)
        servers->broker = broker_open(&(struct broker_options){.production = test_is_production()});
    servers->broker_proxy =
        proxy_open(are_private ? broker_url(servers->broker, 1) : test_url(ON_RABBITMQ));
    servers->store = store_open(engine);
    if (engine == ON_SQLITE) {
        text_format(servers->address, sizeof servers->address, "%s", store_address(engine));
        return;
    }
    const struct store proxied = store_open_through_proxy(&servers->postgres_proxy);
    text_format(servers->address, sizeof servers->address, "%s&port=%s&connect_timeout=10",
                store_address(engine), PQport(proxied.postgres));
    store_close(proxied);
}

void servers_close(struct servers *servers) {
    store_close(servers->store);
    proxy_close(servers->broker_proxy);
    if (servers->postgres_proxy)
        proxy_close(servers->postgres_proxy);
    if (servers->postgres)
        private_postgres_close(servers->postgres);
    if (servers->broker)
        broker_close(servers->broker);
}

/* This is how long a fault lasts. Nothing is being waited for. */
static void last_between(unsigned least_ms, unsigned most_ms, uint64_t *seed) {
    poll(NULL, 0, (int)(least_ms + test_random(seed, most_ms - least_ms)));
}

/* A stall comes first, so that the cut loses acknowledgements, confirms or a commit's result. */
static void cut(struct proxy *proxy, uint64_t *seed) {
    proxy_stall(proxy, test_random(seed, 2) ? PROXY_TO_BROKER : PROXY_TO_CLIENT);
    last_between(0, MOST_STALL_MS, seed);
    proxy_refuse(proxy, true);
    proxy_cut(proxy);
    proxy_stall(proxy, PROXY_NEITHER);
    last_between(0, MOST_OUTAGE_MS, seed);
    proxy_refuse(proxy, false);
}

void servers_cut_broker(struct servers *servers, uint64_t *seed) {
    cut(servers->broker_proxy, seed);
}

void servers_cut_database(struct servers *servers, uint64_t *seed) {
    if (servers->engine == ON_POSTGRES) {
        cut(servers->postgres_proxy, seed);
        return;
    }
    store_run(servers->store, "BEGIN IMMEDIATE");
    last_between(LEAST_OUTAGE_MS, MOST_OUTAGE_MS, seed);
    store_run(servers->store, "ROLLBACK");
}

void servers_restart_broker(struct servers *servers, bool is_killed) {
    ck_assert_ptr_nonnull(servers->broker);
    if (is_killed) {
        broker_kill(servers->broker, WHOLE_BROKER);
        broker_start(servers->broker, WHOLE_BROKER);
    } else {
        broker_restart(servers->broker, WHOLE_BROKER);
    }
}

/* The test's connection closes first, so that the next to open SQLite's file has to recover it. */
void servers_restart_database(struct servers *servers, bool is_killed) {
    store_close(servers->store);
    if (servers->engine == ON_SQLITE) {
        programs_kill_all();
    } else {
        ck_assert_ptr_nonnull(servers->postgres);
        private_postgres_run(servers->postgres, is_killed ? "kill" : "stop");
        private_postgres_run(servers->postgres, "start");
    }
    servers->store = store_open(servers->engine);
}
