/* A benchmark's order as JSON, built and read with jansson as a program would. Any thread. */
#include "benchmark_body.h"

static warren_message *write_order(const struct order *order) {
    json_t *lines = json_array();
    for (size_t i = 0; i < ORDER_LINES; i++)
        json_array_append_new(lines,
                              json_pack("{s:s, s:i, s:i}", "sku", order->lines[i].sku, "count",
                                        order->lines[i].count, "cents", order->lines[i].cents));
    return warren_message_from_json(json_pack("{s:I, s:{s:s, s:s}, s:o, s:b, s:s}", "number",
                                              (json_int_t)order->number, "customer", "name",
                                              order->name, "city", order->city, "lines", lines,
                                              "paid", order->is_paid, "note", order->note));
}

static const char *text_of(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static json_int_t integer_of(const json_t *object, const char *key) {
    return json_integer_value(json_object_get(object, key));
}

static struct order read_order(warren_message *message) {
    const json_t *json = warren_message_json(message, NULL);
    const json_t *customer = json_object_get(json, "customer");
    const json_t *lines = json_object_get(json, "lines");
    const json_t *paid = json_object_get(json, "paid");
    struct order order = {.number = integer_of(json, "number"),
                          .name = text_of(customer, "name"),
                          .city = text_of(customer, "city"),
                          .is_paid = json_is_true(paid),
                          .note = text_of(json, "note")};
    for (size_t i = 0; i < ORDER_LINES; i++) {
        const json_t *line = json_array_get(lines, i);
        order.lines[i].sku = text_of(line, "sku");
        order.lines[i].count = (int)integer_of(line, "count");
        order.lines[i].cents = (int)integer_of(line, "cents");
    }
    return order;
}

static warren_message *build(uint64_t number) {
    const struct order order = order_numbered(number);
    return write_order(&order);
}

static bool matches(warren_message *message, uint64_t number) {
    const struct order order = read_order(message);
    return order_matches(&order, number);
}

static void echo(warren_request *request, void *state) {
    const struct order order = read_order(warren_request_message(request));
    warren_reply(request, write_order(&order));
}

static warren_rpc_server *serve(warren_process *process, const char *service,
                                const warren_rpc_server_options *options, warren_error *error) {
    static const warren_operation operations[] = {{.name = "echo", .handler = echo}, {0}};
    return warren_rpc_server_open(process, service, operations, options, error);
}

const struct benchmark_body benchmark_json_body = {"echo", build, matches, serve};
