/* A relay's publishers and clients: one for each place that its rows go to, which keeps their
 * order. The relay's thread owns them. */
#ifndef DATABASE_DESTINATION_H
#define DATABASE_DESTINATION_H

#include "outbox_row.h"

#include <warren/dialect.h>

/* Set `process`, and zero the rest. */
struct destinations {
    warren_process *process;
    struct destination *by_key;
};

/* Takes the row's message. Returns a new future for the broker's confirm, or NULL. */
warren_future *destination_send(struct destinations *destinations, struct outbox_row *row,
                                warren_error *error);

/* Whether a row that has failed so can never be sent. It may ask the broker. */
bool destination_failure_lasts(const struct destinations *destinations,
                               const struct outbox_row *row, const warren_error *failure);

/* Between batches: forgets what could not be opened, and closes all if there are too many. */
void destinations_trim(struct destinations *destinations);

/* Frees them. Unless `closes_senders`, that is left to their process. */
void destinations_clear(struct destinations *destinations, bool closes_senders);

/* The same after the process has closed, when its node's handles may be gone too. */
void destinations_abandon(struct destinations *destinations);

/* Returns one of the dialects that come with Warren, or NULL. Any thread. */
const warren_dialect *destination_find_dialect(const char *name);

#endif
