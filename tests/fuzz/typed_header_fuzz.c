/* The reader of typed JSON: a header that it accepts comes back from the wire as it was set. */
#include "fuzz/target.h"
#include "transport/pack.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    warren_message *text = warren_message_from_bytes(data, size, NULL);
    warren_message *message = message_new(0);
    if (warren_message_set_header_json(message, "h", message_parse_json(text, NULL))) {
        warren_message *pack = pack_of_one(message);
        warren_message *arrived = NULL;
        require(pack && pack_read(pack, PACK_FIRST_PART, 1, &arrived) && message_is_sound(arrived));
        json_t *before = warren_message_header_json(message, "h");
        json_t *after = warren_message_header_json(arrived, "h");
        require(json_equal(before, after));
        json_decref(before);
        json_decref(after);
        warren_message_release(arrived);
        warren_message_release(pack);
    }
    warren_message_release(message);
    warren_message_release(text);
    return 0;
}
