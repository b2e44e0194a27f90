/* Runs kept declarations on a pooled channel until they all succeed. The I/O thread owns it. */
#include "channel/restorer.h"

#include "core/container.h"
#include "core/error.h"

/* For one answer. The whole list may take any time. */
enum { ANSWER_TIMEOUT_MS = 10000 };

static struct restorer *restorer_of(struct lease *lease) {
    return CONTAINER_OF(lease, struct restorer, lease);
}

static struct declaration_list *refused_of(const struct restorer *restorer) {
    return &restorer->run.declarations->refused;
}

static void set_timer(struct restorer *restorer, instant due) {
    timer_set(&restorer->connection->loop->timers, &restorer->timer, due);
}

static void set_awaited(struct restorer *restorer, bool is_awaited) {
    if (is_awaited && !restorer->is_awaited)
        connection_begin_restoring(restorer->connection);
    else if (!is_awaited && restorer->is_awaited)
        connection_end_restoring(restorer->connection);
    restorer->is_awaited = is_awaited;
}

static void set_observing(struct restorer *restorer, bool is_observing) {
    if (is_observing && !restorer->is_observing)
        connection_observe(restorer->connection, &restorer->observer);
    else if (!is_observing && restorer->is_observing)
        connection_forget(restorer->connection, &restorer->observer);
    restorer->is_observing = is_observing;
}

void restorer_stop(struct restorer *restorer) {
    lease_abandon(&restorer->lease);
    declaration_run_clear(&restorer->run);
    while (!TAILQ_EMPTY(refused_of(restorer)))
        declaration_enqueue(TAILQ_FIRST(refused_of(restorer)), NULL);
    timer_clear(&restorer->connection->loop->timers, &restorer->timer);
    set_awaited(restorer, false);
    set_observing(restorer, false);
    problem_set(&restorer->connection->problems, &restorer->problem, NULL);
    restorer->is_running = false;
    restorer->failures = 0;
}

void restorer_review(struct restorer *restorer) {
    if (restorer->is_running || !restorer->problem.error)
        return;
    if (TAILQ_EMPTY(refused_of(restorer)))
        restorer_stop(restorer);
    else if (!timer_is_set(&restorer->timer))
        set_timer(restorer, backoff_jittered_deadline(restorer->connection->settings->backoff,
                                                      restorer->failures++));
}

static void end_attempt(struct restorer *restorer) {
    lease_release(&restorer->lease);
    timer_clear(&restorer->connection->loop->timers, &restorer->timer);
    set_awaited(restorer, false);
    restorer->is_running = false;
    restorer_review(restorer);
}

static void advance(struct lease *lease) {
    struct restorer *restorer = restorer_of(lease);
    if (!declaration_run_next(&restorer->run) && !declaration_run_is_waiting(&restorer->run)) {
        end_attempt(restorer);
    } else if (lease->channel) {
        declaration_run_send(&restorer->run, lease->channel);
        set_timer(restorer, clock_after_ms(ANSWER_TIMEOUT_MS));
    } else {
        lease->pool = restorer->connection->pool;
        lease->restores = restorer->is_awaited;
        timer_clear(&restorer->connection->loop->timers, &restorer->timer);
        lease_request(lease);
    }
}

static void name_failure(const struct restorer *restorer, const struct command *command,
                         warren_error *error) {
    const char *queue =
        command->queue[0] || !restorer->run.queue ? command->queue : restorer->run.queue;
    char key[NAME_SIZE];
    text_escape(key, sizeof key, command->key);
    if (command->kind == COMMAND_DECLARE_EXCHANGE)
        error_prefix(error, "the exchange \"%s\" was not restored", command->exchange);
    else if (command->kind == COMMAND_DECLARE_QUEUE)
        error_prefix(error, "the queue \"%s\" was not restored", queue);
    else
        error_prefix(error, "the binding \"%s\" of \"%s\" to \"%s\" was not restored", key, queue,
                     command->exchange);
}

void restorer_note_refusal(struct restorer *restorer, const struct command *command,
                           const warren_error *error) {
    struct connection *connection = restorer->connection;
    /* The first refusal of an attempt is often the cause of the later ones. */
    const struct declaration *first = TAILQ_FIRST(refused_of(restorer));
    const bool is_first = !restorer->is_observing || (first && command == &first->command);
    warren_error named = *error;
    name_failure(restorer, command, &named);
    log_write(connection->log, restorer->is_observing ? WARREN_LOG_DEBUG : WARREN_LOG_WARNING, NULL,
              "%s; trying again", named.message);
    if (is_first)
        problem_set(&connection->problems, &restorer->problem, &named);
    set_observing(restorer, true);
    restorer_review(restorer);
}

static void on_answered(struct lease *lease, const struct answer *answer) {
    struct restorer *restorer = restorer_of(lease);
    if (restorer->is_awaited)
        connection_note_progress(restorer->connection);
    declaration_run_note_answer(&restorer->run, restorer->connection);
    advance(lease);
}

/* Sets the oldest unanswered declaration aside, and goes on with the rest. */
static void skip_next(struct restorer *restorer, const warren_error *error) {
    const struct declaration *oldest = TAILQ_FIRST(&restorer->run.sent);
    const bool is_dropped = oldest && oldest->state == DECLARATION_DROPPED;
    declaration_run_interrupt(&restorer->run);
    struct declaration *next = declaration_run_next(&restorer->run);
    if (next && !is_dropped) {
        declaration_run_set_aside(&restorer->run, next, error);
        restorer_note_refusal(restorer, &next->command, error);
    }
    advance(&restorer->lease);
}

static void on_ended(struct lease *lease, const warren_error *error, bool is_lost) {
    struct restorer *restorer = restorer_of(lease);
    if (is_lost || !connection_is_up(restorer->connection)) {
        restorer_stop(restorer);
        return;
    }
    warren_error refusal = *error;
    if (declaration_run_is_waiting(&restorer->run)) {
        if (restorer->is_awaited)
            connection_note_progress(restorer->connection);
        if (declaration_run_retry(&restorer->run, restorer->connection, &refusal)) {
            declaration_run_interrupt(&restorer->run);
            advance(lease);
            return;
        }
    } else { /* The pool has no channel to give. */
        const struct declaration *first = declaration_run_next(&restorer->run);
        while (declaration_run_next(&restorer->run))
            declaration_enqueue(declaration_run_next(&restorer->run), refused_of(restorer));
        if (first)
            restorer_note_refusal(restorer, &first->command, error);
    }
    skip_next(restorer, &refusal);
}

static void retry_refused(struct restorer *restorer) {
    while (!TAILQ_EMPTY(refused_of(restorer)))
        declaration_run_add_kept(&restorer->run, TAILQ_FIRST(refused_of(restorer)));
    restorer->is_running = true;
    advance(&restorer->lease);
}

static void on_timer(struct timer *timer) {
    struct restorer *restorer = CONTAINER_OF(timer, struct restorer, timer);
    if (!restorer->is_running) {
        retry_refused(restorer);
        return;
    }
    warren_error error;
    connection_explain_delay(restorer->connection, "no answer has come", &error);
    lease_abandon(&restorer->lease);
    skip_next(restorer, &error);
}

/* It observes only while something is refused. */
static void on_connection(struct connection_observer *observer, enum connection_event event) {
    struct restorer *restorer = CONTAINER_OF(observer, struct restorer, observer);
    if (event == CONNECTION_DOWN || event == CONNECTION_LEAVING) {
        restorer_stop(restorer);
    } else if (event == CONNECTION_RETRY_REFUSED) {
        set_awaited(restorer, true);
        /* A lease that already waits would wait behind the senders, which wait for it. */
        if (!restorer->lease.channel)
            lease_release(&restorer->lease);
        retry_refused(restorer);
    }
}

void restorer_start(struct restorer *restorer) {
    restorer_stop(restorer);
    declaration_run_rewind(&restorer->run);
    const struct declaration *first = declaration_run_next(&restorer->run);
    if (!first)
        return;
    warren_error pending;
    error_set(&pending, WARREN_TIMEOUT, "the broker has not answered yet");
    name_failure(restorer, &TAILQ_LAST(&restorer->run.unsent, declaration_list)->command, &pending);
    problem_set(&restorer->connection->problems, &restorer->problem, &pending);
    set_awaited(restorer, true);
    restorer->is_running = true;
    advance(&restorer->lease);
}

/* An auto-delete exchange goes only once nothing is bound to it as a source. */
static bool went_with(const struct command *command, const char *exchange,
                      enum connection_event event) {
    if (command->kind == COMMAND_BIND_EXCHANGE && strcmp(command->destination, exchange) == 0)
        return true;
    return event == CONNECTION_EXCHANGE_BACK && command_binds(command) &&
           strcmp(command->exchange, exchange) == 0;
}

void restorer_rebind(struct restorer *restorer, enum connection_event event) {
    if (event != CONNECTION_EXCHANGE_BACK && event != CONNECTION_EXCHANGE_IN_USE)
        return;
    struct declaration *kept = NULL;
    TAILQ_FOREACH(kept, &restorer->run.declarations->kept, link) {
        if (!kept->queued_in &&
            went_with(&kept->command, restorer->connection->exchange_back, event))
            declaration_run_add_kept(&restorer->run, kept);
    }
    if (!restorer->is_running && declaration_run_next(&restorer->run)) {
        restorer->is_running = true;
        advance(&restorer->lease);
    }
}

void restorer_init(struct restorer *restorer, struct connection *connection,
                   struct declarations *declarations, const char *queue) {
    static const struct lease_events events = {
        .granted = advance,
        .ended = on_ended,
        .answered = on_answered,
    };
    *restorer = (struct restorer){
        .connection = connection,
        .lease = {.events = &events, .is_brief = true},
        .timer.expired = on_timer,
        .observer.notify = on_connection,
    };
    declaration_run_init(&restorer->run, declarations, queue);
}
