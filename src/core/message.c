/*
 * Creates, shares, copies and frees messages. One thread builds a message. Once it is sealed, any
 * thread may read it.
 */
#include "core/message.h"

#include "core/block_cache.h"
#include "core/compression.h"
#include "core/container.h"
#include "core/error.h"
#include "core/headers.h"
#include "core/limits.h"
#include "core/loop_borrow.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* One allocation holds the message, room for the usual properties and headers, and the body. */
enum { ARENA_SIZE = 200 };

struct message_block {
    warren_message message;
    size_t size;
    alignas(int64_t) char arena_buffer[ARENA_SIZE];
    char body[];
};

/* Every failed allocation returns this message. Its first reference is never dropped. */
static warren_message out_of_memory = {
    .refs = {1},
    .sealed = true,
    .fault_kind = WARREN_NO_RESOURCE,
    .fault = "out of memory",
    .body = (char[]){""},
};

warren_message *message_new(size_t size) {
    const size_t block_size = sizeof(struct message_block) + size + 1;
    struct message_block *block = size <= LIMIT_BODY_SIZE ? block_allocate(block_size) : NULL;
    if (!block)
        return warren_message_ref(&out_of_memory);
    block->message = (warren_message){.refs = {1}, .body = block->body, .size = size};
    block->size = block_size;
    block->body[size] = '\0';
    arena_init(&block->message.arena, block->arena_buffer, sizeof block->arena_buffer);
    return &block->message;
}

warren_message *message_faulty(warren_error_kind kind, const char *fault) {
    warren_message *message = message_new(0);
    message_set_fault(message, kind, fault);
    message_seal(message);
    return message;
}

bool message_set_fault(warren_message *message, warren_error_kind kind, const char *fault) {
    if (message_is_sound(message)) {
        const char *copy = arena_copy(&message->arena, fault, strlen(fault));
        message->fault_kind = copy ? kind : out_of_memory.fault_kind;
        message->fault = copy ? copy : out_of_memory.fault;
    }
    return false;
}

warren_message *warren_message_from_error(const warren_error *cause) {
    return cause && cause->kind != WARREN_OK
               ? message_faulty(cause->kind, cause->message)
               : message_faulty(WARREN_INVALID, "the message could not be built");
}

/* Returns why these bytes cannot be a body, or NULL if they can. */
static const char *body_fault(const void *data, size_t size, warren_error_kind *kind) {
    *kind = size > LIMIT_BODY_SIZE ? WARREN_TOO_LARGE : WARREN_INVALID;
    if (size > LIMIT_BODY_SIZE)
        return "the body is over 512 MiB, which no broker accepts";
    return size && !data ? "the body is NULL" : NULL;
}

warren_message *warren_message_from_bytes(const void *data, size_t size, const char *content_type) {
    warren_error_kind kind = WARREN_OK;
    const char *fault = body_fault(data, size, &kind);
    if (fault)
        return message_faulty(kind, fault);
    warren_message *message = message_new(size);
    if (size && message_is_sound(message))
        memcpy(message->body, data, size);
    if (content_type)
        message_set_text(message, PROPERTY_CONTENT_TYPE, content_type);
    return message;
}

warren_message *warren_message_from_text(const char *text) {
    if (!text)
        return message_faulty(WARREN_INVALID, "the text is NULL");
    return warren_message_from_bytes(text, strlen(text), "text/plain");
}

static void copy_properties(warren_message *message, const warren_message *from,
                            enum property first, enum property end) {
    for (enum property property = first; property < end; property++)
        if (from->properties[property])
            message_set_property(message, property, from->properties[property],
                                 from->property_sizes[property]);
}

warren_message *warren_message_from_body(warren_message *other) {
    if (!other)
        return message_faulty(WARREN_INVALID, "the message to take the body from is NULL");
    warren_message *message = message_new(0);
    if (!message_is_sound(message))
        return message;
    message->body = other->body;
    message->size = other->size;
    message->body_owner = warren_message_ref(other->body_owner ? other->body_owner : other);
    copy_properties(message, other, PROPERTY_CONTENT_TYPE, PROPERTY_MESSAGE_ID);
    message->plain = warren_message_ref(other->plain);
    if (other->fault)
        message_set_fault(message, other->fault_kind, other->fault);
    return message;
}

bool warren_message_set_body(warren_message *message, const void *data, size_t size,
                             const char *content_type) {
    if (!message_set_text(message, PROPERTY_CONTENT_TYPE, content_type))
        return false;
    warren_error_kind kind = WARREN_OK;
    const char *fault = body_fault(data, size, &kind);
    if (fault)
        return message_set_fault(message, kind, fault);
    /* Do not overwrite the old body, because other messages may share it. */
    char *body = arena_copy(&message->arena, data, size);
    if (!body)
        return message_set_fault(message, WARREN_NO_RESOURCE, out_of_memory.fault);
    message_forget_parsed(message);
    message_set_text(message, PROPERTY_CONTENT_ENCODING, NULL); /* This drops `plain` too. */
    warren_message_release(message->body_owner);
    message->body_owner = NULL;
    message->body = body;
    message->size = size;
    return true;
}

void message_forget_parsed(warren_message *message) {
    json_decref(atomic_exchange(&message->json, NULL));
    attachment_list_clear(&message->attachments);
}

void warren_message_attach(warren_message *message, warren_attachment *attachment) {
    attachment_list_add(message ? &message->attachments : NULL, attachment);
}

warren_attachment *warren_message_attachment(const warren_message *message, const void *key) {
    return message ? attachment_list_find(&message->attachments, key) : NULL;
}

static bool is_per_hop(const char *header) {
    static const char *const names[] = {PER_HOP_HEADERS};
    for (size_t i = 0; i < LENGTH_OF(names); i++)
        if (strcmp(header, names[i]) == 0)
            return true;
    return false;
}

/* What a copy keeps of an earlier hop. */
enum keep { KEEP_NONE, KEEP_PROPERTIES, KEEP_ALL };

static bool keeps_header(enum keep keep, const char *name) {
    return keep == KEEP_ALL || !is_per_hop(name) ||
           (keep == KEEP_PROPERTIES && header_is_for_routing(name));
}

static warren_message *copy(warren_message *from, enum keep keep) {
    const bool keep_per_hop = keep != KEEP_NONE;
    warren_message *message = warren_message_from_body(from);
    if (message == &out_of_memory)
        return message;
    copy_properties(message, from, PROPERTY_MESSAGE_ID,
                    keep_per_hop ? PROPERTY_COUNT : PROPERTY_TYPE);
    message->persistent = keep_per_hop && from->persistent;
    message->present = from->present & (keep_per_hop ? UINT8_MAX : HAS_PRIORITY | HAS_TIMESTAMP);
    message->is_exact = from->is_exact && !from->travelled;
    message->priority = from->priority;
    message->timestamp = from->timestamp;
    struct field **tail = &message->headers;
    for (const struct field *header = from->headers; header; header = header->next) {
        if (!keeps_header(keep, header->name))
            continue;
        *tail = field_copy(&message->arena, header);
        if (!*tail) {
            message_set_fault(message, WARREN_NO_RESOURCE, out_of_memory.fault);
            break;
        }
        tail = &(*tail)->next;
    }
    return message;
}

warren_message *message_clone(warren_message *message) {
    warren_message *clone = copy(message, KEEP_ALL);
    if (message->untraced && message_is_mutable(clone))
        clone->untraced = warren_message_ref(message->untraced);
    return clone;
}

/* A retry or a replay tells of its way back to its queue. The next receiver would take that for its
 * own route and attempts. A dead letter keeps it, since it says what the letter is. */
static void remove_retry_headers(warren_message *message) {
    static const char *const names[] = {HEADER_ORIGINAL_EXCHANGE, HEADER_ORIGINAL_KEY,
                                        HEADER_ATTEMPTS, QUEUE_HISTORY_HEADERS};
    if (!field_find(message->headers, HEADER_ORIGINAL_EXCHANGE) ||
        !field_find(message->headers, HEADER_ORIGINAL_KEY) ||
        field_find(message->headers, HEADER_DEAD_REASON))
        return;
    for (size_t i = 0; i < LENGTH_OF(names); i++)
        warren_message_remove_header(message, names[i]);
}

/* Puts the trace headers that came back in their places. */
static void restore_trace_headers(warren_message *message) {
    warren_message_remove_header(message, HEADER_TRACEPARENT);
    warren_message_remove_header(message, HEADER_TRACESTATE);
    struct field **link = &message->headers;
    for (const struct field *header = message->untraced->headers; header; header = header->next) {
        if (strcmp(header->name, HEADER_TRACEPARENT) == 0 ||
            strcmp(header->name, HEADER_TRACESTATE) == 0) {
            struct field *restored = field_copy(&message->arena, header);
            if (!restored) {
                message_set_fault(message, WARREN_NO_RESOURCE, out_of_memory.fault);
                break;
            }
            restored->next = *link;
            *link = restored;
        }
        if (*link)
            link = &(*link)->next;
    }
    warren_message_release(message->untraced);
    message->untraced = NULL;
}

warren_message *warren_message_copy(warren_message *other) {
    if (!other)
        return message_faulty(WARREN_INVALID, "the message to copy is NULL");
    warren_message *message = message_clone(other);
    if (!message_is_sound(message))
        return message;
    if (message->untraced)
        restore_trace_headers(message);
    remove_retry_headers(message);
    message->is_exact = true;
    message->present |= HAS_OWN_PROPERTIES | HAS_ROUTING_HEADERS;
    /* No broker has checked these in a part of a pack. */
    warren_message_set_property_bytes(message, WARREN_PROPERTY_REPLY_TO,
                                      other->properties[PROPERTY_REPLY_TO],
                                      other->property_sizes[PROPERTY_REPLY_TO]);
    warren_message_set_property_bytes(message, WARREN_PROPERTY_EXPIRATION,
                                      other->properties[PROPERTY_EXPIRATION],
                                      other->property_sizes[PROPERTY_EXPIRATION]);
    return message;
}

warren_message *message_for_sending(warren_message *message) {
    if (!message)
        return message_new(0);
    /* A message that was compressed still has its first body, which a copy leaves behind. */
    if (refcount_is_sole(&message->refs) && !atomic_load(&message->sealed) && !message->plain)
        return message;
    atomic_store(&message->sealed, true);
    const enum keep of_last_hop = message->has_failed ? KEEP_PROPERTIES : KEEP_NONE;
    warren_message *own = copy(message, message->travelled ? of_last_hop : KEEP_ALL);
    warren_message_release(message);
    return own;
}

warren_message *message_as_failed(warren_message *message) {
    if (!message)
        return NULL;
    const bool needs_copy =
        message->present & (HAS_OWN_PROPERTIES | HAS_ROUTING_HEADERS | HAS_DROPPED_PLAIN);
    warren_message *failed = needs_copy ? message_clone(message) : NULL;
    if (!failed || !message_is_sound(failed)) {
        warren_message_release(failed);
        return warren_message_ref(message);
    }
    failed->has_failed = true;
    failed->is_exact = message->is_exact;
    failed->travelled = !message->is_exact;
    atomic_store(&failed->sealed, true);
    return failed;
}

void message_seal(warren_message *message) {
    if (atomic_load_explicit(&message->sealed, memory_order_relaxed))
        return;
    message->travelled = true;
    atomic_store_explicit(&message->sealed, true, memory_order_release);
}

bool message_replace_if(bool succeeded, warren_message **message, warren_message *copy) {
    message_seal(copy);
    warren_message_release(succeeded ? *message : copy);
    if (succeeded)
        *message = copy;
    return succeeded;
}

bool message_check(const warren_message *message, size_t max_body_size, warren_error *error) {
    if (message->fault)
        return error_set(error, message->fault_kind, "%s", message->fault);
    if (message->size > max_body_size)
        return error_set(error, WARREN_TOO_LARGE, "the body has %zu bytes; the limit is %zu",
                         message->size, max_body_size);
    const size_t headers = message->has_small_headers ? 0 : fields_size(message->headers);
    return headers <= LIMIT_HEADERS_SIZE ||
           error_set(error, WARREN_TOO_LARGE, "the headers have %zu bytes; the limit is %d",
                     headers, LIMIT_HEADERS_SIZE);
}

bool warren_message_check(const warren_message *message, warren_error *error) {
    return handle_given(message, "message", error) &&
           (message_is_sound(message) || message_check(message, SIZE_MAX, error));
}

warren_message *warren_message_ref(warren_message *message) {
    if (message)
        refcount_add(&message->refs);
    return message;
}

static void destroy(void *argument) {
    warren_message *message = argument;
    warren_message *body_owner = message->body_owner;
    json_decref(atomic_load_explicit(&message->json, memory_order_relaxed));
    attachment_list_clear(&message->attachments);
    if (message->plain)
        warren_message_release(message->plain);
    if (message->untraced)
        warren_message_release(message->untraced);
    if (message->spool_limit)
        munmap(message->body, message->size + 1);
    arena_free(&message->arena);
    block_free(message, CONTAINER_OF(message, struct message_block, message)->size);
    if (body_owner)
        warren_message_release(body_owner);
}

void warren_message_release(warren_message *message) {
    if (!message || !refcount_drop(&message->refs))
        return;
    if (attachment_list_is_empty(&message->attachments))
        destroy(message);
    else
        loop_run_destructor(destroy, message);
}

const void *warren_message_data(const warren_message *message) {
    return message ? message_plain(message)->body : "";
}

size_t warren_message_size(const warren_message *message) {
    return message ? message_plain(message)->size : 0;
}

bool message_same_body(const warren_message *a, const warren_message *b) {
    return a->size == b->size && (a->size == 0 || memcmp(a->body, b->body, a->size) == 0);
}
