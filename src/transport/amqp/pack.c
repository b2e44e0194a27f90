/*
 * Encodes and decodes packs. A pack is a version byte followed by parts. Each part is a 4-byte
 * length, an AMQP content header of that length, and the body, so any AMQP library has the code to
 * decode one. No state.
 */
#include "transport/pack.h"

#include "core/container.h"
#include "core/headers.h"
#include "core/spool.h"
#include "transport/amqp/content.h"

enum {
    VERSION = 1,
    VERSION_SIZE = PACK_FIRST_PART,
    LENGTH_SIZE = 4,
    BODY_SIZE_OFFSET = 4, /* In a content header: after the class and the weight. */
};

struct part {
    struct cursor header;
    struct cursor body;
};

static size_t part_size(const warren_message *part) {
    return LENGTH_SIZE + content_size(part) + part->size;
}

/* An exact copy is for readers that may know nothing of packs. */
static bool must_go_alone(const warren_message *part) {
    return part->is_exact || part->properties[PROPERTY_USER_ID] ||
           ((part->present & HAS_ROUTING_HEADERS) &&
            (field_find(part->headers, HEADER_CC) || field_find(part->headers, HEADER_BCC)));
}

/* The expirations that Warren gives to calls may differ, since workers check each deadline. */
bool pack_may_hold(const warren_message *a, const warren_message *b) {
    if (a->persistent != b->persistent || a->priority != b->priority)
        return false;
    return !((a->present | b->present) & (HAS_OWN_PROPERTIES | HAS_ROUTING_HEADERS)) ||
           (!must_go_alone(a) && !must_go_alone(b) &&
            message_has_priority(a) == message_has_priority(b) &&
            message_same_property(a, b, PROPERTY_EXPIRATION));
}

/* Warren gives each message its own value of these, so they are of no use to a binding. */
static bool is_unique_to_part(const char *name) {
    static const char *const names[] = {HEADER_SEQUENCE,  HEADER_SIGNATURE,    HEADER_REPLY_BY,
                                        HEADER_WAITING,   HEADER_CONVERSATION, HEADER_TRACEPARENT,
                                        HEADER_TRACESTATE};
    for (size_t i = 0; i < LENGTH_OF(names); i++)
        if (strcmp(name, names[i]) == 0)
            return true;
    return false;
}

/* Returns the first of the linked headers that a pack shows, or NULL. */
static const struct field *first_shown(const struct field *header) {
    while (header && is_unique_to_part(header->name))
        header = header->next;
    return header;
}

static bool show_same_headers(const warren_message *first, const warren_message *second) {
    const struct field *a = first_shown(first->headers);
    const struct field *b = first_shown(second->headers);
    while (a && b && field_equals(a, b)) {
        a = first_shown(a->next);
        b = first_shown(b->next);
    }
    return !a && !b;
}

/* They are copied as they are, since a received message may have some that a setter refuses. */
static bool show_headers(warren_message *pack, const warren_message *part) {
    struct field **tail = &pack->headers;
    for (const struct field *header = first_shown(part->headers); header;
         header = first_shown(header->next)) {
        *tail = field_copy(&pack->arena, header);
        if (!*tail)
            return false;
        tail = &(*tail)->next;
    }
    return true;
}

bool packing_add(struct packing *packing, warren_message *part) {
    const size_t size = packing->size + part_size(part);
    if (packing->count == PACK_PARTS || size > (packing->max_size ? packing->max_size : PACK_SIZE))
        return false;
    if (packing->shows_headers && packing->count && !show_same_headers(packing->parts[0], part))
        return false;
    packing->size = size;
    packing->parts[packing->count++] = part;
    return true;
}

/* Returns NULL if any part has no expiration. */
static const char *latest_expiration(const struct packing *packing) {
    const char *latest = NULL;
    int64_t latest_ms = -1;
    for (size_t i = 0; i < packing->count; i++) {
        int64_t ms = 0;
        if (!message_expiration(packing->parts[i], &ms))
            return NULL;
        if (ms > latest_ms) {
            latest_ms = ms;
            latest = message_text(packing->parts[i], PROPERTY_EXPIRATION);
        }
    }
    return latest;
}

/* Gives `pack` the properties by which the broker queues `model`. */
static void queue_like(warren_message *pack, const warren_message *model) {
    pack->persistent = model->persistent;
    pack->priority = model->priority;
    pack->present = model->present & HAS_PRIORITY;
    message_set_text(pack, PROPERTY_EXPIRATION, message_text(model, PROPERTY_EXPIRATION));
}

/* Returns an empty pack with space for `size` bytes of parts. */
static warren_message *new_empty_pack(size_t size, const warren_message *model) {
    warren_message *pack = message_new(VERSION_SIZE + size);
    if (!message_set_text(pack, PROPERTY_CONTENT_TYPE, CONTENT_TYPE_PACK))
        return pack;
    queue_like(pack, model);
    pack->body[0] = VERSION;
    pack->size = VERSION_SIZE;
    return pack;
}

static void append(warren_message *pack, const char *bytes, size_t size) {
    *(char *)mempcpy(pack->body + pack->size, bytes, size) = '\0';
    pack->size += size;
}

static void append_part(warren_message *pack, const warren_message *part) {
    uint8_t *start = (uint8_t *)pack->body + pack->size;
    const size_t size = (size_t)(content_write(start + LENGTH_SIZE, part) - start);
    put_number(start, size - LENGTH_SIZE, LENGTH_SIZE);
    pack->size += size;
    append(pack, part->body, part->size);
}

warren_message *pack_new(const struct packing *packing) {
    warren_message *pack = new_empty_pack(packing->size, packing->parts[0]);
    const bool succeeded =
        message_set_text(pack, PROPERTY_EXPIRATION, latest_expiration(packing)) &&
        (!packing->shows_headers || show_headers(pack, packing->parts[0]));
    for (size_t i = 0; i < packing->count && succeeded; i++)
        append_part(pack, packing->parts[i]);
    message_seal(pack);
    if (succeeded)
        return pack;
    warren_message_release(pack);
    return NULL;
}

warren_message *pack_of_one(warren_message *part) {
    return pack_new(&(struct packing){.count = 1, .size = part_size(part), .parts = {part}});
}

static struct cursor cursor_at(const warren_message *pack, size_t offset) {
    return (struct cursor){.at = (uint8_t *)pack->body + offset, .left = pack->size - offset};
}

static inline struct part take_part(struct cursor *rest) {
    const struct cursor header = cursor_sized(rest, LENGTH_SIZE);
    struct cursor sizes = header;
    cursor_take(&sizes, BODY_SIZE_OFFSET);
    const uint64_t body_size = cursor_number(&sizes, sizeof body_size);
    rest->overrun |= sizes.overrun;
    return (struct part){header, cursor_take(rest, body_size)};
}

size_t pack_count(const warren_message *pack, const char **fault) {
    struct cursor rest = cursor_at(pack, 0);
    if (cursor_number(&rest, VERSION_SIZE) != VERSION) {
        *fault = "the pack is of a version that this release cannot read";
        return 0;
    }
    size_t count = 0;
    for (; rest.left && count < PACK_READ_PARTS; count++)
        take_part(&rest);
    *fault = rest.left ? "the pack has over 4096 parts" : "the pack is empty or cut short";
    return rest.left || rest.overrun ? 0 : count;
}

void pack_index(const warren_message *pack, uint32_t *offsets) {
    for (struct cursor rest = cursor_at(pack, VERSION_SIZE);; take_part(&rest)) {
        *offsets++ = (uint32_t)(pack->size - rest.left);
        if (!rest.left)
            return;
    }
}

/*
 * Returns a new message with `size` bytes of the pack as its body. Bytes that are over the limit of
 * a spooled pack stay in its file. They have no zero after them, but no handler gets them.
 */
static warren_message *new_part(const warren_message *pack, uint8_t *bytes, size_t size) {
    const uint32_t limit = spool_limit_of(pack);
    const bool is_copied = !limit || size <= limit;
    warren_message *message = message_new(is_copied ? size : 0);
    if (!message_is_sound(message))
        return message;
    if (is_copied) {
        memcpy(message->body, bytes, size);
    } else {
        message->body = (char *)bytes;
        message->size = size;
        message->body_owner =
            warren_message_ref(pack->body_owner ? pack->body_owner : (warren_message *)pack);
    }
    return message;
}

/* Returns NULL if out of memory. */
static warren_message *read_part(const warren_message *pack, struct part part) {
    warren_error error;
    warren_message *message =
        content_read_into(new_part(pack, part.body.at, part.body.left), part.header, &error);
    if (!message && error.kind != WARREN_NO_RESOURCE) {
        message = new_part(pack, part.header.at, part.header.left + part.body.left);
        message_set_fault(message, WARREN_INVALID, "a part of a pack cannot be decoded");
    }
    if (!message || message->fault_kind == WARREN_NO_RESOURCE) {
        warren_message_release(message);
        return NULL;
    }
    message_seal(message);
    return message;
}

bool pack_read(const warren_message *pack, uint32_t offset, size_t count, warren_message **parts) {
    struct cursor rest = cursor_at(pack, offset);
    size_t done = 0;
    while (done < count && (parts[done] = read_part(pack, take_part(&rest))))
        done++;
    spool_evict(pack, pack->body, pack->size);
    if (done == count)
        return true;
    while (done)
        warren_message_release(parts[--done]);
    return false;
}

/* Returns NULL if the file cannot be written. */
static warren_message *select_into_spool(const warren_message *pack, const uint32_t *offsets,
                                         size_t count,
                                         bool (*is_chosen)(const void *state, size_t index),
                                         const void *state) {
    size_t size = VERSION_SIZE;
    for (size_t i = 0; i < count; i++)
        size += is_chosen(state, i) ? offsets[i + 1] - offsets[i] : 0;
    struct spool spool = {0};
    warren_message *rest = spool_open(&spool, size, spool_limit_of(pack), NULL);
    bool is_written = rest && message_set_text(rest, PROPERTY_CONTENT_TYPE, CONTENT_TYPE_PACK) &&
                      spool_append(&spool, pack->body, VERSION_SIZE, NULL);
    for (size_t i = 0; i < count && is_written; i++)
        if (is_chosen(state, i))
            is_written =
                spool_append(&spool, pack->body + offsets[i], offsets[i + 1] - offsets[i], NULL);
    spool_close(&spool);
    spool_evict(pack, pack->body, pack->size);
    if (!is_written) {
        warren_message_release(rest);
        return NULL;
    }
    queue_like(rest, pack);
    return rest;
}

warren_message *pack_select(const warren_message *pack, const uint32_t *offsets, size_t count,
                            bool (*is_chosen)(const void *state, size_t index), const void *state) {
    warren_message *rest =
        spool_limit_of(pack) ? select_into_spool(pack, offsets, count, is_chosen, state) : NULL;
    if (rest)
        return rest;
    rest = new_empty_pack(pack->size, pack);
    for (size_t i = 0; i < count && message_is_sound(rest); i++)
        if (is_chosen(state, i))
            append(rest, pack->body + offsets[i], offsets[i + 1] - offsets[i]);
    return rest;
}
