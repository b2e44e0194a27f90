/* The check of a JSON body's depth, against the depth of what jansson builds. */
#include "core/limits.h"
#include "core/message.h"
#include "fuzz/target.h"

#include <string.h>

static int deeper(int depth, int other) {
    return depth > other ? depth : other;
}

static int depth_of(json_t *value) {
    int inner = 0;
    for (size_t i = 0; i < json_array_size(value); i++)
        inner = deeper(inner, depth_of(json_array_get(value, i)));
    for (void *member = json_object_iter(value); member;
         member = json_object_iter_next(value, member))
        inner = deeper(inner, depth_of(json_object_iter_value(member)));
    return inner + (json_is_array(value) || json_is_object(value));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    warren_message *message = warren_message_from_bytes(data, size, CONTENT_TYPE_JSON);
    /* A repeated key would drop a value, and its depth with it. */
    json_t *plain = json_loadb((const char *)data, size,
                               JSON_DECODE_ANY | JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, NULL);
    const json_t *checked = warren_message_json(message, NULL);
    /* jansson overlooks some zero bytes, which no JSON text holds. */
    if (memchr(data, '\0', size))
        require(checked == NULL);
    else if (plain)
        require((checked != NULL) == (depth_of(plain) <= LIMIT_JSON_DEPTH));
    json_decref(plain);
    warren_message_release(message);
    return 0;
}
