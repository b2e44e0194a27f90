/* A benchmark's order as protobuf, with the code from benchmark_order.proto. Any thread. */
#include "benchmark_body.h"
#include "benchmark_order.warren.h"

/* An order with all that it points to. */
struct whole_order {
    Bench__Order order;
    Bench__Customer customer;
    Bench__Line lines[ORDER_LINES];
    Bench__Line *line_list[ORDER_LINES];
};

static const Bench__Order *write_order(struct whole_order *whole, const struct order *order) {
    for (size_t i = 0; i < ORDER_LINES; i++) {
        whole->lines[i] = (Bench__Line){.sku = order->lines[i].sku,
                                        .count = order->lines[i].count,
                                        .cents = order->lines[i].cents};
        whole->line_list[i] = &whole->lines[i];
    }
    whole->customer = (Bench__Customer){.name = order->name, .city = order->city};
    whole->order = (Bench__Order){.number = order->number,
                                  .customer = &whole->customer,
                                  .n_lines = ORDER_LINES,
                                  .lines = whole->line_list,
                                  .paid = order->is_paid,
                                  .note = order->note};
    return &whole->order;
}

static bool read_order(struct order *order, const Bench__Order *given) {
    if (!given || !given->customer || given->n_lines != ORDER_LINES)
        return false;
    *order = (struct order){.number = given->number,
                            .name = given->customer->name,
                            .city = given->customer->city,
                            .is_paid = given->paid,
                            .note = given->note};
    for (size_t i = 0; i < ORDER_LINES; i++) {
        order->lines[i].sku = given->lines[i]->sku;
        order->lines[i].count = given->lines[i]->count;
        order->lines[i].cents = given->lines[i]->cents;
    }
    return true;
}

static warren_message *build(uint64_t number) {
    const struct order order = order_numbered(number);
    struct whole_order whole;
    return bench__order__to_message(write_order(&whole, &order));
}

static bool matches(warren_message *message, uint64_t number) {
    struct order order;
    return read_order(&order, bench__order__from_message(message, NULL)) &&
           order_matches(&order, number);
}

static void echo(Bench__Echo__Echo_Call call, const Bench__Order *given, void *state) {
    struct order order;
    struct whole_order whole;
    bench__echo__echo__reply(call, read_order(&order, given) ? write_order(&whole, &order) : NULL);
}

static warren_rpc_server *serve(warren_process *process, const char *service,
                                const warren_rpc_server_options *options, warren_error *error) {
    return bench__echo__serve(process, service, &(Bench__Echo_Handlers){.echo = {echo}}, options,
                              error);
}

const struct benchmark_body benchmark_typed_body = {"Echo", build, matches, serve};
