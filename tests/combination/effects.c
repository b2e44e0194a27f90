/* A handler that blocks holds the file's lock, so the others meet a database that is busy. */
#include "combination/effects.h"

#include "combination/history.h"
#include "combination/plan.h"

static struct store own;

/* The tables are made now, since a later open would have to wait for a handler. */
void effects_open(void) {
    warren_process *process = rig_idle_process(NULL, "tables");
    own = store_open(ON_SQLITE);
    store_run(own, "CREATE TABLE effects (number INTEGER)");
    store_attach(own, process, NULL);
    warren_process_close(process);
}

struct store effects_attach(warren_process *process) {
    const struct store store = store_open(ON_SQLITE);
    store_attach(store, process, &(warren_database_options){.without_relay = true});
    sqlite3_busy_timeout(store.sqlite, 1);
    return store;
}

/* A handler may outlast the close of a worker that has crashed. */
void effects_detach(struct store store) {
    if (!has(CRASH))
        store_close(store);
}

void effects_add(int number) {
    warren_error error = {0};
    store_run(store_current(), "INSERT INTO effects VALUES (%d)", number);
    assert_ok(warren_outbox_publish_json(warren_database_current(), "done", json_integer(number),
                                         NULL, &error),
              &error);
}

void effects_abandon(void) {
    store_run(store_current(), "ROLLBACK");
}

void effects_check(void) {
    for (int number = 1; number <= LAST_MESSAGE; number++) {
        const int twin = plan.messages[number].twin;
        const int acks = history_count(ACKED, ANY, number);
        const long rows =
            store_integer(own, "SELECT count(*) FROM effects WHERE number = %d", number);
        const long sent =
            store_integer(own, "SELECT count(*) FROM warren_outbox WHERE body = '%d'", number);
        if (acks + (twin ? history_count(ACKED, ANY, twin) : 0) > 1 || rows != acks || sent != acks)
            history_fail(number,
                         "effect: message %d was acknowledged %d times, and has %ld rows and %ld "
                         "outbox messages",
                         number, acks, rows, sent);
    }
    store_close(own);
}
