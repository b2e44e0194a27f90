/* Sends declarations on a channel without waiting for each answer. The I/O thread owns it. */
#include "channel/declaration_run.h"

#include <string.h>

enum { FULL_WINDOW = TRANSPORT_MOST_COMMANDS - (ATTEMPT_MOST_COMMANDS - 1) };

void declaration_run_init(struct declaration_run *run, struct declarations *declarations,
                          const char *queue) {
    *run = (struct declaration_run){
        .declarations = declarations, .queue = queue, .window = FULL_WINDOW};
    TAILQ_INIT(&run->unsent);
    TAILQ_INIT(&run->sent);
}

/* Takes it out of `sent`. Returns NULL if it was removed from the set meanwhile. */
static struct declaration *stop_waiting_for(struct declaration *declaration) {
    declaration->is_sent = false;
    declaration_enqueue(declaration, NULL);
    if (declaration->state != DECLARATION_DROPPED)
        return declaration;
    declaration_free(declaration);
    return NULL;
}

void declaration_run_interrupt(struct declaration_run *run) {
    while (declaration_run_is_waiting(run)) {
        struct declaration *last = stop_waiting_for(TAILQ_LAST(&run->sent, declaration_list));
        if (!last)
            continue;
        last->queued_in = &run->unsent;
        TAILQ_INSERT_HEAD(&run->unsent, last, queue_link);
    }
}

void declaration_run_clear(struct declaration_run *run) {
    declaration_run_interrupt(run);
    for (struct declaration *next = NULL; (next = declaration_run_next(run));) {
        next->attempt = (struct declaration_attempt){0};
        declaration_enqueue(next, NULL);
    }
    run->window = FULL_WINDOW;
}

void declaration_run_rewind(struct declaration_run *run) {
    declaration_run_clear(run);
    struct declaration *declaration = NULL;
    TAILQ_FOREACH(declaration, &run->declarations->kept, link)
        declaration_enqueue(declaration, &run->unsent);
    TAILQ_FOREACH(declaration, &run->declarations->changes, link)
        declaration_enqueue(declaration, &run->unsent);
}

void declaration_run_add_change(struct declaration_run *run, struct declaration *change) {
    TAILQ_INSERT_TAIL(&run->declarations->changes, change, link);
    declaration_enqueue(change, &run->unsent);
}

void declaration_run_send(struct declaration_run *run, struct channel *channel) {
    while (declaration_run_next(run) && channel->unanswered < run->window) {
        struct declaration *next = declaration_run_next(run);
        struct command command = next->command;
        if (!command.queue[0] && run->queue)
            memcpy(command.queue, run->queue, sizeof command.queue);
        next->is_sent = true;
        declaration_enqueue(next, &run->sent);
        /* Either way the channel is ending, and its owner will hear of that. */
        if (!declaration_attempt_send(&next->attempt, channel, &command) || channel->refusal)
            return;
    }
}

/* Returns what is kept for the change, if anything is. */
static struct declaration *finish_change(struct declaration_run *run, const warren_error *error,
                                         bool is_kept) {
    struct declaration *change = declaration_list_take(&run->declarations->changes);
    declaration_enqueue(change, NULL);
    if (change->done)
        change->done(change->waiter, error);
    if (is_kept)
        return declarations_record(run->declarations, change);
    declaration_free(change);
    return NULL;
}

void declaration_run_note_answer(struct declaration_run *run, struct connection *connection) {
    struct declaration *oldest = TAILQ_FIRST(&run->sent);
    if (!declaration_attempt_note_answer(&oldest->attempt, connection, &oldest->command))
        return;
    run->window += run->window < FULL_WINDOW;
    const struct declaration *answered = stop_waiting_for(oldest);
    if (!answered || answered->state != DECLARATION_NEW)
        return;
    struct declaration *kept = finish_change(run, NULL, true);
    if (kept && kept->queued_in == &run->declarations->refused)
        declaration_enqueue(kept, NULL);
}

bool declaration_run_retry(struct declaration_run *run, struct connection *connection,
                           warren_error *error) {
    struct declaration *oldest = TAILQ_FIRST(&run->sent);
    if (!oldest ||
        !declaration_attempt_retry(&oldest->attempt, connection, &oldest->command, error))
        return false;
    /* Those behind it may now need no probe. */
    for (struct declaration *later = oldest; (later = TAILQ_NEXT(later, queue_link));)
        if (later->attempt.probe == PROBE_SENT)
            later->attempt.probe = PROBE_NEEDED;
    return true;
}

void declaration_run_fail_change(struct declaration_run *run, const warren_error *error) {
    run->window = 1;
    for (bool has_more = true; has_more;) {
        const struct declaration *change = TAILQ_FIRST(&run->declarations->changes);
        has_more = change->prepares_next;
        struct declaration *kept = finish_change(run, error, change->is_promised);
        if (kept && !kept->queued_in)
            declaration_enqueue(kept, &run->declarations->refused);
    }
}

/* Only a topic permission, or the form of a key, tells one binding of a pair from another. */
static bool applies_to_any_key(const warren_error *error) {
    return error->kind == WARREN_NOT_FOUND ||
           (error->kind == WARREN_DENIED && !strstr(error->message, "access to topic"));
}

static bool binds_the_same_pair(const struct command *a, const struct command *b) {
    return command_binds(a) && a->kind == b->kind && strcmp(a->exchange, b->exchange) == 0 &&
           strcmp(a->queue, b->queue) == 0;
}

void declaration_run_set_aside(struct declaration_run *run, struct declaration *declaration,
                               const warren_error *error) {
    run->window = 1;
    declaration_enqueue(declaration, &run->declarations->refused);
    if (!applies_to_any_key(error))
        return;
    for (struct declaration *other = declaration_run_next(run), *next = NULL; other; other = next) {
        next = TAILQ_NEXT(other, queue_link);
        if (other->state == DECLARATION_KEPT &&
            binds_the_same_pair(&declaration->command, &other->command))
            declaration_enqueue(other, &run->declarations->refused);
    }
}

static void add_exchange(struct declaration_run *run, const char *name) {
    struct declaration *exchange = declarations_find_exchange(run->declarations, name);
    if (exchange && !exchange->queued_in)
        declaration_enqueue(exchange, &run->unsent);
}

/* An exchange may have gone after it was declared. An auto-delete one does so when the broker
 * notices that the old connection, whose queue had the last binding, is dead. */
void declaration_run_add_kept(struct declaration_run *run, struct declaration *kept) {
    if (command_binds(&kept->command))
        add_exchange(run, kept->command.exchange);
    if (kept->command.kind == COMMAND_BIND_EXCHANGE)
        add_exchange(run, kept->command.destination);
    declaration_enqueue(kept, &run->unsent);
}
