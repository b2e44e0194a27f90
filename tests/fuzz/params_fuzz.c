/* A declaration of parameters, then a zero byte, then the arguments that are checked against it. */
#include "endpoints/rpc/server/param_schema.h"
#include "fuzz/target.h"

static void check_arguments(const struct params *params, const uint8_t *data, size_t size) {
    warren_message *arguments = warren_message_from_bytes(data, size, CONTENT_TYPE_JSON);
    warren_error error = {0};
    const bool is_accepted = params_check(params, &arguments, &error);
    require(is_accepted == (error.kind == WARREN_OK));
    for (size_t i = 0; is_accepted && i < params->count; i++)
        require(params->items[i].is_optional ||
                json_object_get(warren_message_json(arguments, NULL), params->items[i].name));
    warren_message_release(arguments);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *text = strndup((const char *)data, size);
    const size_t used = strlen(text) + (strlen(text) < size);
    uint64_t room[8];
    struct arena arena;
    arena_init(&arena, room, sizeof room);
    struct params params = {0};
    warren_error error = {0};
    if (params_parse(&params, text, &arena, &error))
        check_arguments(&params, data + used, size - used);
    else
        require(error.kind == WARREN_INVALID);
    arena_free(&arena);
    free(text);
    return 0;
}
