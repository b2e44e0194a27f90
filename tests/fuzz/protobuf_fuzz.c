/* A byte that is even for binary protobuf and odd for JSON, then a body of the type that has every
 * kind of field. What is accepted must pass through both encodings unchanged. */
#include "core/message.h"
#include "fuzz/target.h"
#include "kinds.warren.h"

/* Takes `message`, which Warren has encoded and so must decode, and returns it as JSON. */
static warren_message *json_after(warren_message *message) {
    warren_error error = {0};
    const Kinds__Everything *value = kinds__everything__from_message(message, &error);
    if (!value)
        fprintf(stderr, "%s\n", error.message);
    require(value);
    warren_message *json = kinds__everything__to_json(value);
    warren_message_release(message);
    return json;
}

static bool is_same(const warren_message *left, const warren_message *right) {
    return message_is_sound(left) == message_is_sound(right) && left->size == right->size &&
           memcmp(left->body, right->body, left->size) == 0;
}

static void check_round_trips(const Kinds__Everything *value) {
    warren_message *binary = kinds__everything__to_message(value);
    warren_message *json = kinds__everything__to_json(value);
    require(message_is_sound(binary));
    warren_message *through_binary = json_after(binary);
    require(is_same(json, through_binary));
    /* The first pass may drop what JSON cannot show, such as an empty path in a FieldMask. */
    if (message_is_sound(json)) {
        warren_message *once = json_after(warren_message_ref(json));
        warren_message *twice = json_after(warren_message_ref(once));
        require(is_same(once, twice));
        warren_message_release(once);
        warren_message_release(twice);
    }
    warren_message_release(through_binary);
    warren_message_release(json);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!size)
        return 0;
    warren_message *message = warren_message_from_bytes(
        data + 1, size - 1, data[0] % 2 ? CONTENT_TYPE_JSON : "application/x-protobuf");
    warren_error error = {0};
    const Kinds__Everything *value = kinds__everything__from_message(message, &error);
    if (value)
        check_round_trips(value);
    else
        require(error.kind == WARREN_INVALID && error.code == 400 && error.message[0]);
    warren_message_release(message);
    return 0;
}
