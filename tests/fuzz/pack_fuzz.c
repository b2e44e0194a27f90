/* The reader of packs: framing, parts, a selection of them, and packing them again. */
#include "fuzz/target.h"
#include "transport/pack.h"

static uint32_t offsets[PACK_READ_PARTS + 1];
static warren_message *parts[PACK_READ_PARTS];

/* Whatever typed JSON can be set reads back the same. */
static void check_typed_json(const warren_message *part) {
    for (const struct field *header = part->headers; header; header = header->next) {
        warren_message *built = message_new(0);
        json_t *before = warren_message_header_json(part, header->name);
        require(before != NULL);
        const bool is_set = warren_message_set_header_json(built, "h", json_incref(before));
        json_t *after = warren_message_header_json(built, "h");
        require(!is_set || json_equal(before, after));
        json_decref(before);
        json_decref(after);
        warren_message_release(built);
    }
}

static void require_same(const warren_message *a, const warren_message *b) {
    require(a->size == b->size && memcmp(a->body, b->body, a->size) == 0 && !b->body[b->size]);
    require(a->persistent == b->persistent && a->priority == b->priority);
    require(a->timestamp == b->timestamp && a->present == b->present);
    for (enum property property = 0; property < PROPERTY_COUNT; property++) {
        const size_t size = a->property_sizes[property];
        require(size == b->property_sizes[property]);
        require(!size || memcmp(a->properties[property], b->properties[property], size) == 0);
    }
    json_t *before = warren_message_headers(a);
    json_t *after = warren_message_headers(b);
    require(json_equal(before, after));
    json_decref(before);
    json_decref(after);
}

/* Takes `pack`, which must hold every `step`th of the first `count` parts. */
static void require_parts(warren_message *pack, size_t count, size_t step) {
    static uint32_t places[PACK_READ_PARTS + 1];
    const char *fault = NULL;
    require(pack && is_pack(pack) && pack_count(pack, &fault) == (count + step - 1) / step);
    pack_index(pack, places);
    for (size_t i = 0; i < count; i += step) {
        warren_message *part = NULL;
        require(pack_read(pack, places[i / step], 1, &part));
        require_same(parts[i], part);
        warren_message_release(part);
    }
    warren_message_release(pack);
}

static bool is_even(const void *state, size_t index) {
    return index % 2 == 0;
}

static void check_parts(const warren_message *pack, size_t count) {
    pack_index(pack, offsets);
    require(offsets[0] == PACK_FIRST_PART && offsets[count] == pack->size);
    require(pack_read(pack, PACK_FIRST_PART, count, parts));
    require_parts(pack_select(pack, offsets, count, is_even, NULL), count, 2);

    struct packing packing = {0};
    while (packing.count < count && packing_add(&packing, parts[packing.count]))
        continue;
    if (packing.count)
        require_parts(pack_new(&packing), packing.count, 1);
    for (size_t i = 0; i < count; i++) {
        check_typed_json(parts[i]);
        warren_message_release(parts[i]);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    warren_message *pack = warren_message_from_bytes(data, size, CONTENT_TYPE_PACK);
    const char *fault = NULL;
    const size_t count = pack_count(pack, &fault);
    require(count ? count <= PACK_READ_PARTS : fault != NULL);
    if (count)
        check_parts(pack, count);
    /* Other consumers in the program read the same bytes. */
    require(!size || memcmp(pack->body, data, size) == 0);
    warren_message_release(pack);
    return 0;
}
