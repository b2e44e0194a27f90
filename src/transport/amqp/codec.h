/*
 * Includes rabbitmq-c, of which Warren uses only the codec, and adds helpers that read and write
 * AMQP's numbers and strings. No state.
 */
#ifndef TRANSPORT_AMQP_CODEC_H
#define TRANSPORT_AMQP_CODEC_H

#if __has_include(<rabbitmq-c/amqp.h>)
#include <rabbitmq-c/amqp.h>
#include <rabbitmq-c/framing.h>
#else
#include <amqp.h>
#include <amqp_framing.h>
#endif

#include "core/text.h"

#include <endian.h>
#include <limits.h>
#include <string.h>

/*
 * A read position in received bytes. A read past the end returns zeros and sets `overrun`, so the
 * caller can check once after many reads.
 */
struct cursor {
    uint8_t *at;
    size_t left;
    bool overrun;
};

static inline struct cursor cursor_take(struct cursor *cursor, size_t size) {
    if (size > cursor->left) {
        cursor->overrun = true;
        cursor->left = size = 0;
    }
    const struct cursor taken = {.at = cursor->at, .left = size, .overrun = cursor->overrun};
    cursor->at += size;
    cursor->left -= size;
    return taken;
}

/* Reads an unsigned big-endian number of `width` bytes. */
static inline uint64_t cursor_number(struct cursor *cursor, size_t width) {
    const struct cursor digits = cursor_take(cursor, width);
    uint64_t number = 0;
    if (digits.left == width)
        memcpy((uint8_t *)&number + sizeof number - width, digits.at, width);
    return be64toh(number);
}

/* Reads a length of `width` bytes, and returns a cursor over that many bytes after it. */
static inline struct cursor cursor_sized(struct cursor *cursor, size_t width) {
    return cursor_take(cursor, cursor_number(cursor, width));
}

static inline amqp_bytes_t cursor_bytes(struct cursor cursor) {
    return (amqp_bytes_t){.len = cursor.left, .bytes = cursor.at};
}

/* Writes a big-endian number and returns the position after it. */
static inline uint8_t *put_number(uint8_t *at, uint64_t number, size_t width) {
    const uint64_t digits = htobe64(number);
    memcpy(at, (const uint8_t *)&digits + sizeof digits - width, width);
    return at + width;
}

/* Writes a length of `width` bytes, and then the data. */
static inline uint8_t *put_sized(uint8_t *at, const void *data, size_t size, size_t width) {
    return mempcpy(put_number(at, size, width), data, size);
}

static inline void name_from_bytes(char name[NAME_SIZE], amqp_bytes_t short_string) {
    *(char *)mempcpy(name, short_string.bytes, short_string.len) = '\0';
}

/* Copies text from the broker, escaped so that it is safe in an error message or a log. */
static inline void escape_from_bytes(char escaped[NAME_SIZE], amqp_bytes_t short_string) {
    char raw[NAME_SIZE];
    name_from_bytes(raw, short_string);
    text_escape(escaped, NAME_SIZE, raw);
}

#endif
