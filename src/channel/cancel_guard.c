/* Keeps a consumer from cancelling where that does harm. The I/O thread owns it. */
#include "channel/cancel_guard.h"

#include "channel/consumer.h"

bool cancel_guard_must_ask(const struct consumer *consumer) {
    const struct cancel_guard *guard = &consumer->cancel_guard;
    const bool would_cancel = consumer->hands_back_on_pause || !consumer->byte_limit.only_warns;
    return guard->may_ask && guard->step != GUARD_HAS_ASKED && would_cancel;
}

struct command cancel_guard_question(const struct cancel_guard *guard) {
    return (struct command){
        .kind = COMMAND_DECLARE_QUEUE,
        .durable = guard->step == GUARD_ASKS_AS_DURABLE,
        .arguments = json_pack("{s:i}", "x-expires", -1),
    };
}

/* The consumer is not consuming yet, so a pause has nothing to cancel. */
static void catch_up_with_pause(struct consumer *consumer) {
    if (consumer->wait_limit.is_paused && consumer_may_pause(consumer))
        consumer_begin_pause(consumer);
}

void cancel_guard_conclude(struct consumer *consumer, bool forbids) {
    consumer->cancel_guard.step = GUARD_HAS_ASKED;
    consumer->cancel_guard.forbids = forbids;
    consumer->cancel_guard.is_unanswered = false;
    catch_up_with_pause(consumer);
}

static bool differs_in(const warren_error *error, const char *setting) {
    static const char words[] = "inequivalent arg '";
    const char *found = strstr(error->message, words);
    return found && text_starts_with(found + strlen(words), setting);
}

bool cancel_guard_read_refusal(struct cancel_guard *guard, const warren_error *error) {
    if (error->kind != WARREN_CONFLICT && error->kind != WARREN_DENIED)
        return false;
    if (differs_in(error, "durable'") && guard->step == GUARD_ASKS_AS_DURABLE) {
        guard->step = GUARD_ASKS_AS_TRANSIENT;
        return true;
    }
    guard->step = GUARD_HAS_ASKED;
    guard->forbids = !differs_in(error, "x-");
    guard->is_unanswered = guard->forbids && !differs_in(error, "auto_delete'");
    return true;
}

bool cancel_guard_note_refusal(struct consumer *consumer, const warren_error *error) {
    if (!cancel_guard_read_refusal(&consumer->cancel_guard, error))
        return false;
    if (consumer->cancel_guard.step == GUARD_HAS_ASKED)
        catch_up_with_pause(consumer);
    return true;
}
