/* A benchmark's raw bodies, and the contents of its order. See the header for threads. */
#include "benchmark_body.h"

#include <stdlib.h>
#include <string.h>

/* The size of the order as JSON text, with an empty note. */
enum { ORDER_SIZE = 215 };

static struct {
    size_t size;
    size_t number_size; /* How many leading bytes hold the message's number. */
    char *filler;       /* It ends with a zero byte, so its last bytes are the order's note. */
    char *scratch;      /* The sending thread's scratch buffer. */
} bodies;

bool benchmark_bodies_init(size_t size) {
    bodies.size = size;
    bodies.number_size = size < sizeof(uint64_t) ? size : sizeof(uint64_t);
    bodies.filler = malloc(2 * size + 1 + sizeof(uint64_t));
    if (!bodies.filler)
        return false;
    memset(bodies.filler, 'x', 2 * size + 1);
    bodies.filler[size] = '\0';
    bodies.scratch = bodies.filler + size + 1;
    return true;
}

void benchmark_bodies_free(void) {
    free(bodies.filler);
}

/* ---- Raw bytes ---- */

static warren_message *build(uint64_t number) {
    return warren_message_from_bytes(memcpy(bodies.scratch, &number, sizeof number), bodies.size,
                                     NULL);
}

static bool matches(warren_message *message, uint64_t number) {
    const char *data = warren_message_data(message);
    return warren_message_size(message) == bodies.size &&
           memcmp(data, &number, bodies.number_size) == 0 &&
           memcmp(data + bodies.number_size, bodies.filler, bodies.size - bodies.number_size) == 0;
}

static void echo(warren_request *request, void *state) {
    warren_reply(request, warren_message_from_body(warren_request_message(request)));
}

static warren_rpc_server *serve(warren_process *process, const char *service,
                                const warren_rpc_server_options *options, warren_error *error) {
    static const warren_operation operations[] = {{.name = "echo", .handler = echo}, {0}};
    return warren_rpc_server_open(process, service, operations, options, error);
}

const struct benchmark_body benchmark_raw_body = {"echo", build, matches, serve};

/* ---- The order ---- */

struct order order_numbered(uint64_t number) {
    return (struct order){
        .number = (int64_t)number,
        .name = "Ada",
        .city = "Oslo",
        .lines = {{"A-100", 2, 1999}, {"B-200", 1, 450}, {"C-300", 12, 75}},
        .is_paid = true,
        .note = bodies.filler + (bodies.size < ORDER_SIZE ? bodies.size : ORDER_SIZE),
    };
}

bool order_matches(const struct order *order, uint64_t number) {
    const struct order sent = order_numbered(number);
    for (size_t i = 0; i < ORDER_LINES; i++)
        if (strcmp(order->lines[i].sku, sent.lines[i].sku) != 0 ||
            order->lines[i].count != sent.lines[i].count ||
            order->lines[i].cents != sent.lines[i].cents)
            return false;
    return order->number == sent.number && order->is_paid == sent.is_paid &&
           strcmp(order->name, sent.name) == 0 && strcmp(order->city, sent.city) == 0 &&
           strcmp(order->note, sent.note) == 0;
}
