/* A process's interceptor chains. Any thread reads them without a lock, since they only grow. */
#include "endpoints/security/interceptors.h"

#include "core/compression.h"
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
    _Atomic(struct builtin_interceptor *) builtin[BUILTIN_COUNT];
};

static void destroy_chains(struct attachment *attachment) {
    struct chains *chains = CONTAINER_OF(attachment, struct chains, attachment);
    for (size_t i = 0; i < LENGTH_OF(chains->first); i++) {
        for (struct link *link = chains->first[i], *next = NULL; link; link = next) {
            next = link->next;
            free(link);
        }
    }
    for (size_t i = 0; i < LENGTH_OF(chains->builtin); i++) {
        struct builtin_interceptor *builtin = chains->builtin[i];
        if (builtin)
            builtin->attachment.destroy(&builtin->attachment);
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

static struct chains *chains_of(const warren_process *process) {
    struct attachment *attachment = attachment_peek(&process->attachments[PROCESS_INTERCEPTORS]);
    return attachment ? CONTAINER_OF(attachment, struct chains, attachment) : NULL;
}

static struct chains *ensure_chains(warren_process *process, warren_error *error) {
    attachment_get(&process->attachments[PROCESS_INTERCEPTORS], &process->attachment_lock,
                   make_chains, process, error);
    return chains_of(process);
}

bool interceptors_install(warren_process *process, enum builtin_position position,
                          struct builtin_interceptor *builtin, warren_error *error) {
    struct chains *chains = ensure_chains(process, error);
    struct builtin_interceptor *installed = NULL;
    if (chains && atomic_compare_exchange_strong(&chains->builtin[position], &installed, builtin))
        return true;
    if (installed)
        installed->update(installed, builtin);
    builtin->attachment.destroy(&builtin->attachment);
    return installed != NULL;
}

bool warren_intercept(warren_process *process, warren_direction direction,
                      warren_interceptor *interceptor, void *state, warren_error *error) {
    if (!handle_given(process, "process", error) || !callback_given(interceptor, error))
        return false;
    if ((unsigned)direction > WARREN_OUTBOUND)
        return error_set(error, WARREN_INVALID, "%d is not a direction", (int)direction);
    struct chains *chains = ensure_chains(process, error);
    struct link *link = chains ? allocate(sizeof *link, error) : NULL;
    if (!link)
        return false;
    *link = (struct link){.interceptor = interceptor, .state = state};
    _Atomic(struct link *) *end = &chains->first[direction];
    for (struct link *taken = NULL; !atomic_compare_exchange_strong(end, &taken, link);
         taken = NULL)
        end = &taken->next;
    return true;
}

static bool run_chain(const warren_process *process, const struct link *link,
                      const warren_envelope *envelope, warren_error *refusal) {
    /*
     * A deferred request or an unread future can outlive its process. By then the program may have
     * freed its interceptors' state.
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

bool intercept_signs(const warren_process *process) {
    const struct chains *chains = chains_of(process);
    return chains && chains->builtin[BUILTIN_SIGNING];
}

bool intercept_sign_only(const warren_process *process, const warren_envelope *envelope,
                         warren_error *refusal) {
    const struct chains *chains = chains_of(process);
    struct builtin_interceptor *signing = chains ? chains->builtin[BUILTIN_SIGNING] : NULL;
    return !signing || signing->outbound(signing, envelope, refusal);
}

bool intercept_outbound(const warren_process *process, const warren_envelope *envelope,
                        warren_error *error) {
    const struct chains *chains = chains_of(process);
    return run_chain(process, chains ? chains->first[WARREN_OUTBOUND] : NULL, envelope, error);
}

bool intercept_sign_and_seal(const warren_process *process, const warren_envelope *envelope,
                             warren_error *error) {
    const size_t limit = process->node->settings.max_body_size;
    if ((envelope->message->plain && !message_drop_plain(envelope->message, limit, error)) ||
        !intercept_sign_only(process, envelope, error) ||
        !message_check(envelope->message, limit, error))
        return false;
    envelope->message->has_small_headers = true;
    message_seal(envelope->message);
    return true;
}

static bool run_builtin(struct builtin_interceptor *builtin, warren_envelope envelope,
                        warren_message **message, warren_error *refusal) {
    if (!envelope.message)
        envelope.message = *message;
    return !builtin || builtin->inbound(builtin, &envelope, message, refusal);
}

static bool run_chain_on_copy(const warren_process *process, const struct link *first,
                              warren_envelope envelope, warren_message **message,
                              warren_error *refusal) {
    if (!first)
        return true;
    envelope.message = message_clone(*message);
    if (message_is_mutable(envelope.message)) /* On mem://, it may be the sender's own object. */
        envelope.message->present &= (uint8_t)~HAS_OWN_PROPERTIES;
    return message_replace_if(run_chain(process, first, &envelope, refusal), message,
                              envelope.message);
}

bool intercept_verify(const warren_process *process, warren_envelope envelope, bool inflates,
                      warren_message **message, warren_error *refusal) {
    const struct chains *chains = chains_of(process);
    return (!chains || run_builtin(chains->builtin[BUILTIN_SIGNING], envelope, message, refusal)) &&
           (!inflates || message_inflate(message, process->node->settings.max_body_size, refusal));
}

bool intercept_verified(const warren_process *process, warren_envelope envelope,
                        warren_message **message, warren_error *refusal) {
    const struct chains *chains = chains_of(process);
    return !chains ||
           (run_chain_on_copy(process, chains->first[WARREN_INBOUND], envelope, message, refusal) &&
            run_builtin(chains->builtin[BUILTIN_ROLES], envelope, message, refusal));
}

bool intercept_inbound(const warren_process *process, warren_envelope envelope, bool inflates,
                       warren_message **message, warren_error *refusal) {
    if (!chains_of(process) && !message_needs_inflating(*message))
        return true;
    return intercept_verify(process, envelope, inflates, message, refusal) &&
           intercept_verified(process, envelope, message, refusal);
}
