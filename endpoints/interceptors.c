/* A process's interceptor chains. Any thread reads them without a lock, since they only grow. */
#include "endpoints/interceptors.h"

#include "core/container.h"
#include "core/error.h"

struct link {
    warren_interceptor *interceptor;
    void *state;
    _Atomic(struct link *) next;
};

struct chains {
    struct attachment attachment;
    _Atomic(struct link *) first[WARREN_OUTBOUND + 1];
};

static void destroy_chains(struct attachment *attachment) {
    struct chains *chains = CONTAINER_OF(attachment, struct chains, attachment);
    for (size_t i = 0; i < LENGTH_OF(chains->first); i++) {
        for (struct link *link = chains->first[i], *next = NULL; link; link = next) {
            next = link->next;
            free(link);
        }
    }
    free(chains);
}

static struct attachment *make_chains(void *process, warren_error *error) {
    struct chains *chains = allocate(sizeof *chains, error);
    if (!chains)
        return NULL;
    *chains = (struct chains){.attachment.destroy = destroy_chains};
    return &chains->attachment;
}

bool warren_intercept(warren_process *process, warren_direction direction,
                      warren_interceptor *interceptor, void *state, warren_error *error) {
    if (!handle_given(process, "process", error) || !callback_given(interceptor, error))
        return false;
    if (direction != WARREN_INBOUND && direction != WARREN_OUTBOUND)
        return error_set(error, WARREN_INVALID, "the direction is neither inbound nor outbound");
    struct attachment *attachment =
        attachment_get(&process->attachments[PROCESS_INTERCEPTORS], &process->attachment_lock,
                       make_chains, process, error);
    struct link *link = attachment ? allocate(sizeof *link, error) : NULL;
    if (!link)
        return false;
    *link = (struct link){.interceptor = interceptor, .state = state};
    _Atomic(struct link *) *end =
        &CONTAINER_OF(attachment, struct chains, attachment)->first[direction];
    for (struct link *taken = NULL; !atomic_compare_exchange_strong(end, &taken, link);
         taken = NULL)
        end = &taken->next;
    return true;
}

static const struct link *first_link(const warren_process *process, warren_direction direction) {
    struct attachment *attachment = attachment_peek(&process->attachments[PROCESS_INTERCEPTORS]);
    return attachment ? CONTAINER_OF(attachment, struct chains, attachment)->first[direction]
                      : NULL;
}

static bool run_chain(const warren_process *process, const struct link *link,
                      const warren_envelope *envelope, warren_error *refusal) {
    /* A deferred request or an unread future outlasts its process; the interceptors' state may not.
     */
    if (link && process->control.has_finished)
        return error_set(refusal, WARREN_CLOSED,
                         "process \"%s\" is closed, so its interceptors cannot run", process->name);
    for (; link; link = link->next) {
        if (!message_is_sound(envelope->message))
            break;
        warren_error reason;
        reason.kind = WARREN_OK;
        if (link->interceptor(envelope, link->state, &reason))
            continue;
        if (reason.kind == WARREN_OK)
            warren_error_set(&reason, CODE_FORBIDDEN, NULL, "an interceptor refused the message");
        return error_copy(refusal, &reason);
    }
    return message_is_sound(envelope->message) || message_check(envelope->message, 0, refusal);
}

bool intercept_outbound(const warren_process *process, const warren_envelope *envelope,
                        warren_error *refusal) {
    return run_chain(process, first_link(process, WARREN_OUTBOUND), envelope, refusal);
}

bool intercept_inbound(const warren_process *process, warren_envelope envelope,
                       warren_message **message, warren_error *refusal) {
    const struct link *first = first_link(process, WARREN_INBOUND);
    if (!first)
        return true;
    envelope.message = message_clone(*message);
    const bool passed = run_chain(process, first, &envelope, refusal);
    message_seal(envelope.message);
    warren_message_release(passed ? *message : envelope.message);
    if (passed)
        *message = envelope.message;
    return passed;
}
