/* Workers of the workflow "order" that stay alive. The test's own connection belongs to a program
 * that is no worker. Whatever goes wrong fails the test. */
#ifndef DATABASE_WORKFLOW_WORKERS_H
#define DATABASE_WORKFLOW_WORKERS_H

#include "database/workflow_rig.h"

#include <stdatomic.h>

enum { DELAY_MS = 10, HOUR_MS = 3600000 };

#define WAITING_STEP(name, timeout)                                                                \
    { name, record_step, record_compensation, .waits = true, .timeout_ms = (timeout) }

struct worker {
    struct store store;
    warren_process *process;
    warren_database *database;
    warren_workflow *workflow;
};

extern const warren_workflow_options quick;
extern bool needs_broker; /* For a test of queues, dead letters or headers. Memory is cheaper. */
extern warren_node *node;
extern struct store store;
extern warren_database *database;
extern struct worker workers[2];
extern warren_workflow_status *status; /* From the latest look_up. */
extern struct tally calls;
extern atomic_bool is_mended;

void open_database(int on);
void prepare_worker(struct worker *worker);
void open_worker(struct worker *worker, const warren_step *steps,
                 const warren_workflow_options *options);

/* Opens the database and the first worker. */
void open_all(int on, const warren_step *steps);
void close_all(void);

/* Begins a transaction on the test's own connection. */
void begin(void);

/* Each has a transaction of its own. */
void start_with(const char *id, json_t *data);
void start(const char *id);
void signal_result(const char *id, const char *step, json_t *result);
void fail_attempt(const char *id, const char *step, unsigned attempt, int code);
void signal_failure(const char *id, const char *step, int code);

const warren_workflow_status *look_up(const char *id);
void await_end(const char *id, warren_workflow_state state, const char *effects);
void await_waiting(const char *id, unsigned failed_attempts);
void assert_data(const char *expected);

/* Fails without filling in the error, in the way that the instance's id names. */
warren_step_function misbehave;

/* A compensation that counts its calls, and fails until is_mended. */
warren_step_function undo_if_mended;

#endif
