/*
 * A conversation reads its id, security context and trace from the message that started it. Any
 * thread may read a conversation. Each thread has its own current conversation.
 */
#include "core/conversation.h"

#include "core/container.h"
#include "core/error.h"
#include "core/headers.h"
#include "core/text.h"

#include <stdlib.h>
#include <string.h>

static _Thread_local warren_conversation *current;

/* A W3C traceparent is a version, a trace id, a parent id and flags, in lower-case hexadecimal.
 * Neither id may be all zeros. */
static bool is_traceparent(const char *text) {
    static const struct {
        size_t digits;
        bool is_id;
    } parts[] = {{2, false}, {32, true}, {16, true}, {2, false}};
    const bool first_version = strncmp(text, "00", 2) == 0;
    if (strncmp(text, "ff", 2) == 0)
        return false;
    for (size_t i = 0; i < LENGTH_OF(parts); i++) {
        if (i > 0 && *text++ != '-')
            return false;
        if (strspn(text, "0123456789abcdef") != parts[i].digits ||
            (parts[i].is_id && strspn(text, "0") == parts[i].digits))
            return false;
        text += parts[i].digits;
    }
    return *text == '\0' || (!first_version && *text == '-');
}

static void set_if_given(warren_message *message, const char *name, const char *value) {
    if (value && *value)
        warren_message_set_header(message, name, value);
}

static warren_message *message_from_options(const warren_conversation_options *options) {
    warren_message *message = message_new(0);
    set_if_given(message, HEADER_CONVERSATION, options->id);
    set_if_given(message, HEADER_ACTOR, options->actor);
    set_if_given(message, HEADER_TRACEPARENT, options->traceparent);
    set_if_given(message, HEADER_TRACESTATE, options->tracestate);
    if (options->roles && *options->roles)
        message_set_list(message, HEADER_ROLES, options->roles);
    message_seal(message);
    return message;
}

static void free_conversation(warren_conversation *conversation) {
    free(conversation);
}

warren_conversation *conversation_new(const warren_conversation_options *options,
                                      warren_error *error) {
    if (!options_known(options, error))
        return NULL;
    if (options->traceparent && !is_traceparent(options->traceparent)) {
        error_set(error, WARREN_INVALID,
                  "the traceparent \"%s\" is not 00-TRACE-PARENT-FLAGS with 32, 16 and 2 "
                  "lower-case hexadecimal digits",
                  options->traceparent);
        return NULL;
    }
    warren_conversation *conversation = allocate(sizeof *conversation, error);
    if (!conversation)
        return NULL;
    *conversation = (warren_conversation){
        .refs = {1},
        .destroy = free_conversation,
        .message = message_from_options(options),
        .deadline = options->timeout_ms ? clock_after_ms(options->timeout_ms) : NEVER,
    };
    if (message_check(conversation->message, 0, error))
        return conversation;
    warren_conversation_release(conversation);
    return NULL;
}

warren_conversation *warren_conversation_new(const warren_conversation_options *options,
                                             warren_error *error) {
    enum { ID_DIGITS = 32 };
    char id[ID_DIGITS + 1];
    warren_conversation_options with_id = options ? *options : (warren_conversation_options){0};
    if (!with_id.id || !*with_id.id) {
        text_random_hex(id, sizeof id);
        with_id.id = id;
    }
    return conversation_new(&with_id, error);
}

warren_conversation *warren_conversation_ref(warren_conversation *conversation) {
    if (conversation)
        refcount_add(&conversation->refs);
    return conversation;
}

void warren_conversation_release(warren_conversation *conversation) {
    if (!conversation || !refcount_drop(&conversation->refs))
        return;
    attachments_destroy(conversation->attachments, LENGTH_OF(conversation->attachments));
    warren_message_release(conversation->message);
    conversation->destroy(conversation);
}

warren_conversation *warren_conversation_current(void) {
    return current;
}

warren_conversation *conversation_swap(warren_conversation *conversation) {
    warren_conversation *previous = current;
    current = conversation;
    return previous;
}

instant conversation_deadline_of(const warren_message *request) {
    int64_t ms = 0;
    if (warren_message_header_integer(request, HEADER_REPLY_BY, &ms))
        return clock_from_epoch_ms(ms);
    /* We do not know how long the request was queued, so assume the latest possible deadline. */
    const char *expiration = message_text(request, PROPERTY_EXPIRATION);
    if (expiration && text_to_integer(expiration, strlen(expiration), &ms) && ms > 0)
        return clock_after_ms(ms);
    return NEVER;
}

void conversation_pass_on(const warren_conversation *parent, warren_message *message) {
    if (!parent)
        return;
    const struct field *own = message->headers;
    const bool has_id = field_find(own, HEADER_CONVERSATION);
    const bool has_security = field_find(own, HEADER_ACTOR) || field_find(own, HEADER_ROLES);
    const bool has_trace = field_find(own, HEADER_TRACEPARENT);
    if (!has_id)
        set_if_given(message, HEADER_CONVERSATION, warren_conversation_id(parent));
    if (!has_security) {
        message_copy_header(message, parent->message, HEADER_ACTOR);
        message_copy_header(message, parent->message, HEADER_ROLES);
    }
    if (!has_trace && warren_conversation_traceparent(parent)) {
        message_copy_header(message, parent->message, HEADER_TRACEPARENT);
        message_copy_header(message, parent->message, HEADER_TRACESTATE);
    }
}

static const char *header_of(const warren_conversation *conversation, const char *name) {
    return conversation ? warren_message_header(conversation->message, name) : NULL;
}

const char *warren_conversation_id(const warren_conversation *conversation) {
    if (!conversation)
        return NULL;
    const char *id = header_of(conversation, HEADER_CONVERSATION);
    if (!id)
        id = message_text(conversation->message, PROPERTY_CORRELATION_ID);
    return id ? id : warren_message_id(conversation->message);
}

const char *warren_conversation_actor(const warren_conversation *conversation) {
    return header_of(conversation, HEADER_ACTOR);
}

const char *warren_conversation_sender(const warren_conversation *conversation) {
    return header_of(conversation, HEADER_SENDER);
}

const char *warren_conversation_traceparent(const warren_conversation *conversation) {
    const char *traceparent = header_of(conversation, HEADER_TRACEPARENT);
    return traceparent && is_traceparent(traceparent) ? traceparent : NULL;
}

const char *warren_conversation_tracestate(const warren_conversation *conversation) {
    return warren_conversation_traceparent(conversation)
               ? header_of(conversation, HEADER_TRACESTATE)
               : NULL;
}

/* For roles given as one comma-separated string, such as "admin, billing". */
static bool is_in_comma_list(const char *role, const char *roles) {
    while (*roles) {
        roles += strspn(roles, ", ");
        const size_t span = strcspn(roles, ",");
        size_t length = span;
        while (length && roles[length - 1] == ' ')
            length--;
        if (length && length == strlen(role) && memcmp(roles, role, length) == 0)
            return true;
        roles += span;
    }
    return false;
}

bool warren_conversation_has_role(const warren_conversation *conversation, const char *role) {
    const struct field *roles =
        conversation && role ? field_find(conversation->message->headers, HEADER_ROLES) : NULL;
    if (!roles)
        return false;
    if (roles->kind != FIELD_LIST)
        return field_text(roles) && is_in_comma_list(role, roles->text);
    for (const struct field *item = roles->items; item; item = item->next)
        if (field_text(item) && strcmp(item->text, role) == 0)
            return true;
    return false;
}

int64_t warren_conversation_remaining_ms(const warren_conversation *conversation) {
    if (!conversation || conversation->deadline == NEVER)
        return -1;
    return clock_ms_until(conversation->deadline);
}
