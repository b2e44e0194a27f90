/* An event's routing key: any key can be read, and the names in it survive another trip. */
#include "endpoints/pubsub/event_key.h"
#include "fuzz/target.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *key = strndup((const char *)data, size);
    struct event_names *names = event_key_parse(key);
    char written[NAME_SIZE];
    if (event_key_format(written, names, NULL)) {
        struct event_names *again = event_key_parse(written);
        require(strcmp(again->origin_type, names->origin_type) == 0);
        require(strcmp(again->origin, names->origin) == 0);
        require(strcmp(again->type, names->type) == 0);
        require(strcmp(again->sub_type, names->sub_type) == 0);
        free(again);
    }
    free(names);
    free(key);
    return 0;
}
