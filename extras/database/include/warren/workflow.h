/* Workflows: named steps that run in order, and are undone in reverse if one fails for good. Each
 * run of a workflow is an instance, whose state is a row. So it goes on at any worker after a
 * crash. All workers of a workflow must use one database. See workflows.md.
 *
 * A function that changes an instance works as those of the outbox do: call it between your own
 * BEGIN and COMMIT, or in a transactional handler, a job or a step. There, one that fails also
 * fails the transaction. The program need not be a worker. */
#ifndef WARREN_WORKFLOW_H
#define WARREN_WORKFLOW_H

#include <jansson.h>
#include <warren/database.h>
#include <warren/retry.h>

WARREN_BEGIN_API

/* A worker for one workflow. */
typedef struct warren_workflow warren_workflow;

/* What a step or a compensation is given. All of it is borrowed until that function returns. */
typedef struct warren_step_context {
    warren_database *database; /* The worker's, whose transaction is open. */
    const char *id;            /* The instance's. */
    const char *step;          /* The step's name. */
    json_t *data;     /* The instance's object. Changes are saved if the function succeeds. */
    unsigned attempt; /* From 1. */
} warren_step_context;

/* Runs in a transaction, on the control thread, in the conversation that started the instance. To
 * fail, fill in `error` and return false: its changes are then rolled back. A step is tried again
 * if the error is `retryable`, and a compensation after any error. */
typedef bool warren_step_function(const warren_step_context *context, void *state,
                                  warren_error *error);

/* One step of a workflow. */
typedef struct warren_step {
    const char *name;                 /* Instances store it, so keep it from release to release. */
    warren_step_function *run;        /* NULL does nothing. */
    warren_step_function *compensate; /* Undoes the step. Optional. */
    /* The step does not end when `run` returns, but with a signal or at its timeout. If it times
     * out while it waits, it may have had its effect, so it is compensated too. */
    bool waits;
    /* No instance begins the step. One that has begun it can still end it, and undo it. */
    bool retired;
    /* The step fails this long after its first attempt began. That does not interrupt `run`.
     * Default: no limit. */
    uint64_t timeout_ms;
    WARREN_RESERVED;
} warren_step;

typedef struct warren_workflow_options {
    void *state; /* Passed to the steps and the compensations. */
    /* For each step and each compensation. It cannot have `dead_letters`. */
    warren_retry_options retry;
    /* How long a completed or compensated instance is kept. Default 7 days. */
    uint64_t keep_ms;
    WARREN_RESERVED;
} warren_workflow_options;

/* Returns a new worker on the database's process. `name` has at most 100 bytes. `steps` ends with
 * {0}, and is copied. */
warren_workflow *warren_workflow_open(warren_database *database, const char *name,
                                      const warren_step *steps,
                                      const warren_workflow_options *options, warren_error *error);

/* Closes the worker, as warren_subscriber_close does. Its instances go on at other workers. */
void warren_workflow_close(warren_workflow *workflow);

/* ---- Changing an instance ---- */

/* Starts an instance. `id` is any UTF-8 of 1 to 255 bytes. Takes `data`, an object of at most 1 MiB
 * as text. If the workflow has an instance with that id, this succeeds and does nothing. */
bool warren_workflow_start(warren_database *database, const char *workflow, const char *id,
                           json_t *data, warren_error *error);

/* Ends a step that waits. Takes `result`, which becomes the member of the instance's data that has
 * the step's name. If the instance is not waiting in that step, this succeeds and only logs. */
bool warren_workflow_signal(warren_database *database, const char *workflow, const char *id,
                            const char *step, json_t *result, warren_error *error);

/* The same for a step that has had no effect. It runs again if `failure` is `retryable`. `attempt`
 * is the one that failed, as the step's context had it. If another is waiting, this succeeds and
 * only logs. 0 means whichever is waiting. */
bool warren_workflow_signal_failure(warren_database *database, const char *workflow, const char *id,
                                    const char *step, unsigned attempt, const warren_error *failure,
                                    warren_error *error);

/* Gives the compensation of a stuck instance its attempts again. It does nothing to an instance in
 * another state. Fails with WARREN_NOT_FOUND if there is none. */
bool warren_workflow_resume(warren_database *database, const char *workflow, const char *id,
                            warren_error *error);

/* ---- Looking one up ---- */

/* An instance ends as completed or compensated. */
typedef enum warren_workflow_state {
    WARREN_WORKFLOW_RUNNING,      /* It has steps to run, or waits in one. */
    WARREN_WORKFLOW_COMPLETED,    /* Every step that is not retired has succeeded. */
    WARREN_WORKFLOW_COMPENSATING, /* A step has failed for good. */
    WARREN_WORKFLOW_COMPENSATED,  /* Every finished step is undone. */
    WARREN_WORKFLOW_STUCK,        /* A compensation has used up its attempts. */
} warren_workflow_state;

/* Returns a static string, such as "running". */
const char *warren_workflow_state_name(warren_workflow_state state);

/* An instance as it was when you looked it up. */
typedef struct warren_workflow_status {
    warren_workflow_state state; /* Where the instance is as a whole. */
    /* The step that is being run or undone. NULL until a worker has begun, and at the end. */
    const char *step;
    bool is_waiting;                /* For a signal. */
    unsigned failed_attempts;       /* Of that step, or of its compensation. */
    const warren_error *last_error; /* Of the latest of those attempts, or NULL. */
    const char *failed_step;        /* The step that failed for good, or NULL. */
    const warren_error *failure;    /* Why it did, or NULL. */
    json_t *data;                   /* As its last committed step or signal left it. */
    int64_t started_at_ms;          /* Since the epoch. */
    int64_t updated_at_ms;          /* Its latest transition, since the epoch. */
} warren_workflow_status;

/* Returns a new status, or fails with WARREN_NOT_FOUND. */
warren_workflow_status *warren_workflow_get_status(warren_database *database, const char *workflow,
                                                   const char *id, warren_error *error);

/* Frees the status and all that it points to. */
void warren_workflow_status_free(warren_workflow_status *status);

WARREN_END_API

#endif
