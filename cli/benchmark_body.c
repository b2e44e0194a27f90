/* Builds and checks a benchmark's numbered message bodies. See the header for threads. */
#include "benchmark_body.h"

#include <stdlib.h>
#include <string.h>

/* The size of the sample order as JSON text, with an empty note. */
enum { ORDER_SIZE = 64 };

static struct {
    size_t size;
    size_t number_size; /* How many leading bytes hold the message's number. */
    bool as_json;
    char *filler;
    char *scratch; /* The sending thread's scratch buffer. */
} bodies;

bool benchmark_bodies_init(size_t size, bool as_json) {
    bodies.size = as_json ? (size > ORDER_SIZE ? size - ORDER_SIZE : 0) : size;
    bodies.number_size = size < sizeof(uint64_t) ? size : sizeof(uint64_t);
    bodies.as_json = as_json;
    bodies.filler = malloc(2 * size + sizeof(uint64_t));
    if (!bodies.filler)
        return false;
    memset(bodies.filler, 'x', 2 * size);
    bodies.scratch = bodies.filler + size;
    return true;
}

void benchmark_bodies_free(void) {
    free(bodies.filler);
}

warren_message *benchmark_message(uint64_t number) {
    if (bodies.as_json)
        return warren_message_from_json(
            json_pack("{s:I, s:s, s:i, s:b, s:s#}", "number", (json_int_t)number, "sku", "A-100",
                      "count", 2, "paid", true, "note", bodies.filler, (int)bodies.size));
    return warren_message_from_bytes(memcpy(bodies.scratch, &number, sizeof number), bodies.size,
                                     NULL);
}

bool benchmark_matches(warren_message *message, uint64_t number) {
    if (bodies.as_json) {
        const json_t *order = warren_message_json(message, NULL);
        const json_t *note = json_object_get(order, "note");
        return note && json_string_length(note) == bodies.size &&
               (uint64_t)json_integer_value(json_object_get(order, "number")) == number;
    }
    const char *data = warren_message_data(message);
    return warren_message_size(message) == bodies.size &&
           memcmp(data, &number, bodies.number_size) == 0 &&
           memcmp(data + bodies.number_size, bodies.filler, bodies.size - bodies.number_size) == 0;
}

warren_message *benchmark_echo(warren_message *request) {
    return bodies.as_json
               ? warren_message_from_json(json_incref(warren_message_json(request, NULL)))
               : warren_message_from_body(request);
}
