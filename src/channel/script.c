/* Commands that run in order on one pooled channel. The I/O thread owns it. */
#include "channel/script.h"

#include "core/container.h"
#include "core/error.h"

static struct script *script_of(struct lease *lease) {
    return CONTAINER_OF(lease, struct script, lease);
}

static void finish(struct script *script, const warren_error *error) {
    alarm_clear(&script->lease.pool->connection->loop->alarms, &script->alarm);
    script->done(script, error);
}

static void run_next(struct lease *lease) {
    struct script *script = script_of(lease);
    if (script->next < script->count) {
        script->was_asked = true;
        /* If this fails the channel is ending, and on_ended follows. */
        channel_command(lease->channel, &script->commands[script->next], NULL);
        return;
    }
    lease_release(lease);
    finish(script, NULL);
}

static void on_answered(struct lease *lease, const struct answer *answer) {
    script_of(lease)->answer = *answer;
    script_of(lease)->next++;
    run_next(lease);
}

/* Done twice, a removal could take what has come since. */
static bool may_repeat(const struct script *script) {
    for (size_t i = 0; i <= script->next; i++) {
        const enum command_kind kind = script->commands[i].kind;
        if (kind == COMMAND_PURGE_QUEUE || kind == COMMAND_DELETE_QUEUE ||
            kind == COMMAND_DELETE_EXCHANGE)
            return false;
    }
    return true;
}

static void on_ended(struct lease *lease, const warren_error *error, bool is_lost) {
    struct script *script = script_of(lease);
    if (!is_lost) {
        finish(script, error);
    } else if (may_repeat(script) && !lease->pool->connection->leaving) {
        script->next = 0;
        lease_request(lease);
    } else {
        warren_error uncertain;
        error_set(&uncertain, WARREN_UNCERTAIN, "the broker may or may not have done it: %s",
                  error->message);
        finish(script, &uncertain);
    }
}

static void on_deadline(struct alarm *alarm) {
    struct script *script = CONTAINER_OF(alarm, struct script, alarm);
    const bool was_asked = script->was_asked;
    warren_error error;
    connection_explain_delay(script->lease.pool->connection,
                             was_asked ? "the broker has not answered, and may still do it"
                                       : "the broker was not asked",
                             &error);
    if (was_asked)
        error_set(&error, WARREN_UNCERTAIN, "%s", error.message);
    lease_abandon(&script->lease);
    finish(script, &error);
}

void script_run(struct script *script, struct pool *pool, instant deadline) {
    static const struct lease_events events = {
        .granted = run_next,
        .ended = on_ended,
        .answered = on_answered,
    };
    script->lease = (struct lease){
        .pool = pool, .events = &events, .is_brief = true, .restores = script->restores};
    script->alarm.ring = on_deadline;
    alarm_set(&pool->connection->loop->alarms, &script->alarm, deadline);
    lease_request(&script->lease);
}

void script_cancel(struct script *script) {
    alarm_clear(&script->lease.pool->connection->loop->alarms, &script->alarm);
    lease_abandon(&script->lease);
}
