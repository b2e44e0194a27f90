/* A thread that moves the outbox's rows to the broker, on a connection of its own. Any other thread
 * may call these. The last three accept NULL. */
#ifndef DATABASE_RELAY_H
#define DATABASE_RELAY_H

#include "driver.h"

struct relay;

/* It sends through `process`, and connects to the database that `connection` has. */
struct relay *relay_new(warren_process *process, struct sql_connection *connection,
                        warren_error *error);
bool relay_start(struct relay *relay, warren_error *error);

/* Waits, for a second at most in all calls, until the relay has sent what is committed or can do no
 * more. */
void relay_flush(struct relay *relay, unsigned timeout_ms);

/* Ends the thread. `with_process`, its senders are left to the process's close. */
void relay_stop(struct relay *relay, bool with_process);
void relay_free(struct relay *relay);

#endif
