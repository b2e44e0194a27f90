/* The worker's connection and its prepared statements, on SQLite or on PostgreSQL. Main thread. */
#ifndef BANK_STATEMENTS_H
#define BANK_STATEMENTS_H

#include <warren/database.h>

/* Each takes integers, and returns at most one row of one integer. */
enum statement {
    DEBIT,       /* Account, amount, whether the message is a redelivery. Returns the balance. */
    CREDIT,      /* Account, amount. Returns the balance. */
    COUNT_EVENT, /* Transfer, whether the event is a redelivery. Returns the count so far. */
    STATEMENT_COUNT,
};

enum { MOST_PARAMETERS = 3 };

/* Connects to `address`, which is as for `warren outbox --db`, and gives `process` its database. */
bool statements_open(warren_process *process, const char *address, bool with_relay,
                     warren_error *error);

/* Call it after the node has closed. */
void statements_close(void);

/* Fails with a 404 if there is no row, and with a 500 if the database fails. `result` may be NULL.
 */
bool statement_run(enum statement statement, const int64_t parameters[MOST_PARAMETERS],
                   int64_t *result, warren_error *error);

#endif
