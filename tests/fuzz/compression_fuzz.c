/* The input as a gzip body, as a deflate body, and as a plain one that is compressed. */
#include "core/compression.h"
#include "fuzz/target.h"

enum { LIMIT = 5000 };

static warren_message *labelled(const void *data, size_t size, const char *encoding) {
    warren_message *message = warren_message_from_bytes(data, size, NULL);
    message_set_text(message, PROPERTY_CONTENT_ENCODING, encoding);
    return message;
}

static void check_inflating(const uint8_t *data, size_t size, const char *encoding) {
    warren_message *message = labelled(data, size, encoding);
    warren_error error = {0};
    if (message_inflate(&message, LIMIT, &error)) {
        const size_t plain_size = warren_message_size(message);
        require(plain_size <= LIMIT && !((const char *)warren_message_data(message))[plain_size]);
    } else {
        require(error.kind == WARREN_INVALID || error.kind == WARREN_TOO_LARGE);
    }
    require(message->size == size && memcmp(message->body, data, size) == 0);
    warren_message_release(message);
}

static void check_round_trip(const uint8_t *data, size_t size, const char *encoding) {
    warren_message *sent = labelled(data, size, NULL);
    require(warren_message_compress(sent, encoding));
    warren_message *received = labelled(sent->body, sent->size, encoding);
    require(message_inflate(&received, size, NULL));
    require(warren_message_size(received) == size &&
            memcmp(warren_message_data(received), data, size) == 0);
    warren_message_release(received);
    warren_message_release(sent);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    check_inflating(data, size, "gzip");
    check_inflating(data, size, "deflate");
    check_round_trip(data, size, size % 2 ? "gzip" : "deflate");
    return 0;
}
