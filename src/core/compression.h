/*
 * gzip and deflate bodies. A message's `body` is always what travels, so signatures, retries and
 * dead letters need not know of compression. Its `plain` is what users read. Safe on any thread.
 */
#ifndef CORE_COMPRESSION_H
#define CORE_COMPRESSION_H

#include "core/message.h"

/* The message whose `body` and `size` users read. */
static inline const warren_message *message_plain(const warren_message *message) {
    return message->plain ? message->plain : message;
}

/* Returns what a content encoding says of the inflated body: "UTF-8" for "gzip, UTF-8", and "" for
 * "gzip". One that names no compression is returned whole. */
const char *encoding_after_compression(const char *encoding);

/* Whether the body is labelled gzip or deflate, and has not been inflated. */
bool message_needs_inflating(const warren_message *message);

/*
 * If `*message` needs inflating, replaces that reference by one to a sealed copy that reads as
 * plain. The original may be shared, so it does not change. Fails if the data is damaged, or
 * inflates to more than `limit` bytes.
 */
bool message_inflate(warren_message **message, size_t limit, warren_error *error);

/* Before a message with a `plain` is sealed for sending. Fails if receivers with the same limit
 * would refuse it. Otherwise frees the plain body, which no limit on unsent bytes counts. */
bool message_drop_plain(warren_message *message, size_t limit, warren_error *error);

/* Undoes message_drop_plain, for a message that no other thread reads yet. If out of memory, it
 * stays compressed. */
void message_restore_plain(warren_message *message);

/* After the content encoding of a message with a `plain` has changed from `old_encoding`. If it no
 * longer names that compression, the plain body becomes the one that travels. */
void message_follow_encoding(warren_message *message, const char *old_encoding);

#endif
