/*
 * The kinds of body that a benchmark can send: raw bytes, or an order as JSON or as protobuf. Each
 * builds and checks numbered messages. Any thread, after benchmark_bodies_init.
 */
#ifndef CLI_BENCHMARK_BODY_H
#define CLI_BENCHMARK_BODY_H

#include <warren/rpc.h>

struct benchmark_body {
    const char *operation; /* Of its worker. */
    /* Returns a new message. Only one thread may call it. */
    warren_message *(*build)(uint64_t number);
    bool (*matches)(warren_message *message, uint64_t number);
    /* Opens a worker that answers each request with the same contents. */
    warren_rpc_server *(*serve)(warren_process *process, const char *service,
                                const warren_rpc_server_options *options, warren_error *error);
};

extern const struct benchmark_body benchmark_raw_body, benchmark_json_body, benchmark_typed_body;

/* ---- The order, as both of its encodings build and read it ---- */

enum { ORDER_LINES = 3 };

struct order {
    int64_t number;
    const char *name; /* The customer's, as is the city. */
    const char *city;
    struct {
        const char *sku;
        int count;
        int cents;
    } lines[ORDER_LINES];
    bool is_paid;
    const char *note;
};

/* Prepares bodies of `size` bytes. An order gets a note that brings its JSON to about that size,
 * but is never smaller than with no note. */
bool benchmark_bodies_init(size_t size);
void benchmark_bodies_free(void);

struct order order_numbered(uint64_t number);
bool order_matches(const struct order *order, uint64_t number);

#endif
