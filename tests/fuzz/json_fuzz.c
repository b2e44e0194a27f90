/* A JSON body: what jansson reads stays the same, up to the limit on depth. Whatever is read prints
 * as a text that reads the same again, and holds no placeholder. */
#include "core/json_placeholder.h"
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

/* libFuzzer learns the marker by watching comparisons. A forgery must still print as JSON. */
static void check_round_trip(json_t *value, bool may_be_forged) {
    warren_message *printed = warren_message_from_json(json_incref(value));
    const json_t *again = warren_message_json(printed, NULL);
    require(message_is_sound(printed) && again);
    require(may_be_forged || !json_placeholders_occur(printed->body, printed->size));
    require(may_be_forged || json_equal(again, value));
    warren_message_release(printed);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    warren_message *message = warren_message_from_bytes(data, size, CONTENT_TYPE_JSON);
    while (size && !data[size - 1])
        size--;
    /* A repeated key would drop a value, and its depth with it. */
    json_t *plain = json_loadb((const char *)data, size,
                               JSON_DECODE_ANY | JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, NULL);
    warren_error error = {0};
    json_t *checked = warren_message_json(message, &error);
    require(checked || error.kind == WARREN_INVALID || error.kind == WARREN_TOO_LARGE);
    /* jansson overlooks some zero bytes, which no JSON text holds. */
    if (memchr(data, '\0', size))
        require(checked == NULL);
    else if (plain)
        require(depth_of(plain) <= LIMIT_JSON_DEPTH ? json_equal(checked, plain) : !checked);
    if (checked)
        check_round_trip(checked, json_placeholders_occur((const char *)data, size));
    json_decref(plain);
    warren_message_release(message);
    return 0;
}
