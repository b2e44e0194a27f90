/* A named identity with one control thread. Every callback of a process and of its endpoints runs
 * there, one at a time, so its state needs no locks.
 *
 * No callback runs until you give the process a thread, in one of three ways:
 *   warren_process_start   a thread of its own
 *   warren_process_run     the calling thread
 *   warren_process_fd      your event loop, which calls warren_process_step; see also libevent.h
 */
#ifndef WARREN_PROCESS_H
#define WARREN_PROCESS_H

#include <warren/conversation.h>
#include <warren/node.h>

WARREN_BEGIN_API

/* What endpoints and timers are opened on. Not a process of the operating system. */
typedef struct warren_process warren_process;

/* A callback that is due later, once or repeatedly. */
typedef struct warren_timer warren_timer;

/* Posted work, or a timer's. It runs on the control thread, in no conversation. */
typedef void warren_work_callback(void *state);

typedef struct warren_process_options {
    /* Who asks, in what it sends outside any conversation. */
    const char *actor;
    /* The roles of that actor. Ends with NULL. */
    const char *const *roles;
    /* One callback that runs this long is logged, and makes the node unhealthy. Default 30 s. */
    unsigned stuck_after_ms;
    WARREN_RESERVED;
} warren_process_options;

/* New. `name` shows in logs and reports, and need not be unique. It runs nothing until it gets a
 * thread. */
warren_process *warren_process_open(warren_node *node, const char *name,
                                    const warren_process_options *options, warren_error *error);

/* New, and on no node: it has timers, posted work and all of dispatch, but no endpoints. */
warren_process *warren_process_open_standalone(const char *name, warren_error *error);

/* Stands where a process would, to open a basic endpoint: one that sends no identity. A basic
 * listener runs its callbacks on a thread of its own; a node's basic senders share one.
 * Borrowed: it closes with the node and is never started or run by you. */
warren_process *warren_basic(warren_node *node);

/* Closes its endpoints as warren_node_close does, runs the work that was already posted, ends its
 * control thread and frees it. From one of its own callbacks, the last three follow that callback.
 * If no thread is running the process, a close runs the callbacks that it has to wait for.
 * A process on your event loop is closed from that loop's thread. */
void warren_process_close(warren_process *process);

/* Gives it a thread of its own, which lasts until it closes, and returns. */
bool warren_process_start(warren_process *process, warren_error *error);

/* Runs the process's callbacks on the calling thread, and returns true once it is stopped or
 * closed. After a stop it may be run again. */
bool warren_process_run(warren_process *process, warren_error *error);

/* Makes warren_process_run return after the current callback, or at once if it is called later.
 * Safe in a signal handler. */
void warren_process_stop(warren_process *process);

/* Makes SIGINT and SIGTERM stop this process, and no other, until it closes. Only a run can be
 * stopped, so this does not go with starting, polling or stepping: the later of the two fails. */
bool warren_process_stop_on_signals(warren_process *process, warren_error *error);

/* A descriptor that is readable whenever warren_process_step has work, or -1. Borrowed. */
int warren_process_fd(warren_process *process, warren_error *error);

/* Runs the callbacks that are due and returns without waiting for more. */
bool warren_process_step(warren_process *process, warren_error *error);

/* Runs `callback` once on the control thread, after all work that this thread posted before. */
bool warren_process_post(warren_process *process, warren_work_callback *callback, void *state,
                         warren_error *error);

/* Both are borrowed. The id is unique, and an RPC client can be opened on it as on a service. */
const char *warren_process_name(const warren_process *process);
const char *warren_process_id(const warren_process *process);

/* Borrowed. NULL for a standalone process. */
warren_node *warren_process_node(const warren_process *process);

/* Whether the caller is in one of this process's callbacks. */
bool warren_process_is_current(const warren_process *process);

/* Writes to the log of the process's node, about the current conversation. It never blocks. A NULL
 * `process` is the one whose callback this is. With no node, warnings and errors are printed. */
void warren_log(const warren_process *process, warren_log_level level, const char *format, ...)
    WARREN_PRINTF(3, 4);

/* As warren_log, about another conversation, such as that of a deferred request, or about none. */
void warren_log_about(const warren_process *process, const warren_conversation *conversation,
                      warren_log_level level, const char *format, ...) WARREN_PRINTF(4, 5);

/* New. Runs `callback` after `delay_ms`, then every `repeat_ms` unless that is 0. Beats that were
 * missed are skipped. The handle stays yours to close after the timer has fired. */
warren_timer *warren_timer_open(warren_process *process, unsigned delay_ms, unsigned repeat_ms,
                                warren_work_callback *callback, void *state, warren_error *error);

/* Frees it. Its callback does not start after this has returned. */
void warren_timer_close(warren_timer *timer);

WARREN_END_API

#endif
