/* Compressed bodies, made with zlib itself as another program would make them. */
#ifndef BODIES_SAMPLES_H
#define BODIES_SAMPLES_H

#include "support/shortcuts.h"

#include <stdlib.h>
#include <string.h>
#include <zlib.h>

/* zlib's windowBits. */
enum wrapper { RAW = -15, ZLIB = 15, GZIP = 31 };

enum { SMALL_LIMIT = 100000 };

#define ORDER "{\"customer\":\"ann\",\"n\":7}"

struct bytes {
    size_t size;
    unsigned char data[1 << 17];
};

static inline void append_deflated(struct bytes *bytes, enum wrapper wrapper, const void *plain,
                                   size_t size) {
    z_stream stream = {.next_in = (Bytef *)plain,
                       .avail_in = (uInt)size,
                       .next_out = bytes->data + bytes->size,
                       .avail_out = (uInt)(sizeof bytes->data - bytes->size)};
    ck_assert_int_eq(deflateInit2(&stream, 6, Z_DEFLATED, wrapper, 8, Z_DEFAULT_STRATEGY), Z_OK);
    ck_assert_int_eq(deflate(&stream, Z_FINISH), Z_STREAM_END);
    bytes->size += stream.total_out;
    deflateEnd(&stream);
}

static inline warren_message *labelled(const void *data, size_t size, const char *encoding) {
    warren_message *message = warren_message_from_bytes(data, size, "application/json");
    warren_message_set_property(message, WARREN_PROPERTY_CONTENT_ENCODING, encoding);
    return message;
}

/* Inflates to `size` times the letter. */
static inline warren_message *gzip_of_letters(size_t size) {
    static struct bytes bytes;
    char *plain = memset(malloc(size + 1), 'a', size);
    bytes.size = 0;
    append_deflated(&bytes, GZIP, plain, size);
    free(plain);
    return labelled(bytes.data, bytes.size, "gzip");
}

static inline warren_message *compressed(const char *json) {
    warren_message *message = warren_message_from_bytes(json, strlen(json), "application/json");
    ck_assert(warren_message_compress(message, "gzip"));
    return message;
}

static inline const char *encoding_of(const warren_message *message) {
    return warren_message_property(message, WARREN_PROPERTY_CONTENT_ENCODING);
}

static inline bool reads_as_gzip(const warren_message *message) {
    return strncmp(warren_message_data(message), "\x1f\x8b", 2) == 0;
}

static inline void assert_is_order(warren_message *message) {
    ck_assert_str_eq(warren_message_data(message), ORDER);
    ck_assert_uint_eq(warren_message_size(message), strlen(ORDER));
    ck_assert_int_eq(json_integer_value(json_object_get(warren_message_json(message, NULL), "n")),
                     7);
    ck_assert_pstr_eq(encoding_of(message), "gzip");
}

static inline warren_process *signing_process(warren_node *node, const char *name) {
    static const warren_signing_key keys[] = {{"one", "0123456789abcdef0123456789abcdef"}, {0}};
    warren_error error = {0};
    warren_process *process = rig_process(node, name);
    assert_ok(warren_sign_with(process, keys, NULL, &error), &error);
    return process;
}

#endif
