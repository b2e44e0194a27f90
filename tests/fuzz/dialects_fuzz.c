/* A message's headers as JSON, then a zero byte, then its body. Each framework's dialect reads it
 * as a request and as a reply, and answers it with a failure. */
#include "core/container.h"
#include "fuzz/target.h"

#include <warren/dialect.h>

/* Takes `message`. Only a lack of memory may make a translator fail with no reason. */
static void translate(warren_translator *translator, warren_message *message,
                      warren_message *request, bool is_failure) {
    warren_translation translation = {.service = "shop",
                                      .message = message,
                                      .key = "shop.add",
                                      .request = request,
                                      .is_failure = is_failure};
    warren_error error = {0};
    const bool is_translated = translator(&translation, &error);
    require(is_translated == (error.kind == WARREN_OK));
    require(!translation.positional || json_is_array(translation.positional));
    require(translation.not_before_ms >= 0 && translation.deadline_ms >= 0);
    require(!is_translated || !translation.is_failure || translation.body);
    json_decref(translation.positional);
    json_decref(translation.body);
    warren_message_release(message);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const size_t length = strnlen((const char *)data, size);
    const size_t used = length + (length < size);
    warren_message *message = warren_message_from_bytes(data + used, size - used, NULL);
    json_t *headers = json_loadb((const char *)data, length, 0, NULL);
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach(headers, name, value)
        warren_message_set_header_json(message, name, json_incref(value));
    json_decref(headers);

    const warren_dialect *const dialects[] = {warren_celery_dialect(), warren_nest_dialect(),
                                              warren_nameko_dialect()};
    for (size_t i = 0; i < LENGTH_OF(dialects); i++) {
        translate(dialects[i]->decode_request, warren_message_copy(message), NULL, false);
        translate(dialects[i]->decode_reply, warren_message_copy(message), message, false);
        translate(dialects[i]->encode_reply,
                  warren_message_from_json(json_pack("{s:s}", "name", "unknown_operation")),
                  message, true);
    }
    warren_message_release(message);
    return 0;
}
