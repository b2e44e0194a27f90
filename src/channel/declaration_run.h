/* Sends declarations on a channel without waiting for each answer. The broker answers in order, and
 * ignores all that follow one that it refuses. So the oldest unanswered one is the one that an
 * answer or a refusal is about. The I/O thread owns it. */
#ifndef CHANNEL_DECLARATION_RUN_H
#define CHANNEL_DECLARATION_RUN_H

#include "channel/channel.h"
#include "channel/declarations.h"

struct declaration_run {
    struct declarations *declarations;
    const char *queue; /* For commands that name none. */
    struct declaration_list unsent;
    struct declaration_list sent;
    /* How many may be unanswered. It starts small again after a refusal, because each refusal
     * wastes what was sent behind it. */
    unsigned window;
};

void declaration_run_init(struct declaration_run *run, struct declarations *declarations,
                          const char *queue);

/* Starts afresh, with all that is kept and then the changes. */
void declaration_run_rewind(struct declaration_run *run);

/* Empties it. Its channel must bring no more answers. */
void declaration_run_clear(struct declaration_run *run);

/* Takes a change, which is kept once it has succeeded. */
void declaration_run_add_change(struct declaration_run *run, struct declaration *change);

/* Sends as many as the window allows. */
void declaration_run_send(struct declaration_run *run, struct channel *channel);

void declaration_run_note_answer(struct declaration_run *run, struct connection *connection);

/* Its channel has ended. What had no answer goes again on the next one. */
void declaration_run_interrupt(struct declaration_run *run);

/* Before the interruption by a refusal: returns true if the refused declaration only has to be sent
 * again. Otherwise this may reword `error`. */
bool declaration_run_retry(struct declaration_run *run, struct connection *connection,
                           warren_error *error);

/* After an interruption: ends the first change with `error`. */
void declaration_run_fail_change(struct declaration_run *run, const warren_error *error);

/* After an interruption: moves a kept declaration to `refused`, along with the unsent bindings that
 * would be refused for the same reason. */
void declaration_run_set_aside(struct declaration_run *run, struct declaration *declaration,
                               const warren_error *error);

/* Queues a kept declaration to run again. A binding's exchanges go ahead of it. */
void declaration_run_add_kept(struct declaration_run *run, struct declaration *kept);

/* The next to be sent. After an interruption, it is the oldest that had no answer. */
static inline struct declaration *declaration_run_next(const struct declaration_run *run) {
    return TAILQ_FIRST(&run->unsent);
}

static inline bool declaration_run_is_waiting(const struct declaration_run *run) {
    return !TAILQ_EMPTY(&run->sent);
}

#endif
