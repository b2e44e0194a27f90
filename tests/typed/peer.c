/* The C side of the tests with Python.
 *
 *   peer serve   serves "stock" and "mirror", prints the orders on "order.#", and says "ready"
 *   peer call    calls Reserve of "stock" and prints the outcome
 *   peer publish publishes an order on "order.placed"
 */
#include "kinds.warren.h"
#include "stock_service.h"

#include <stdio.h>
#include <string.h>

static void echo(Kinds__Mirror__Echo_Call call, const Kinds__Everything *input, void *state) {
    kinds__mirror__echo__reply(call, input);
}

static void print_order(warren_delivery *delivery, const Store__V1__Order *order, void *state) {
    fprintf(stderr, "%s: %s\n", warren_delivery_topic(delivery), order->customer_id);
}

static void serve(warren_process *process, warren_error *error) {
    store__v1__stock__serve(process, "stock", &stock_handlers, NULL, error);
    kinds__mirror__serve(process, "mirror", &(Kinds__Mirror_Handlers){.echo = {echo}}, NULL, error);
    store__v1__order__subscribe(process, "order.#", print_order, NULL, error);
    if (warren_process_stop_on_signals(process, error) && error->kind == WARREN_OK) {
        fputs("ready\n", stderr);
        warren_process_run(process, error);
    }
}

static void call(warren_process *process, warren_error *error) {
    warren_rpc_client *stock = warren_rpc_client_open(process, "stock", NULL, error);
    const Store__V1__Receipt *receipt =
        store__v1__stock__reserve(stock, ORDER(LINE(2), LINE(3)), NULL, error);
    if (receipt)
        printf("%d for %s\n", receipt->items, receipt->customer_id);
    warren_protobuf_free(receipt);
}

static void publish(warren_process *process, warren_error *error) {
    warren_publisher *publisher = warren_publisher_open(process, "order.placed", NULL, error);
    if (store__v1__order__publish(publisher, NULL, ORDER(LINE(4)), NULL, error))
        warren_publisher_flush(publisher, error);
}

int main(int argc, char **argv) {
    warren_error error = {0};
    warren_node *node = warren_node_open(NULL, NULL, &error);
    if (argc > 1 && strcmp(argv[1], "serve") == 0)
        serve(warren_process_open(node, "peer", NULL, &error), &error);
    else if (argc > 1 && strcmp(argv[1], "call") == 0)
        call(warren_basic(node), &error);
    else
        publish(warren_basic(node), &error);
    if (error.kind != WARREN_OK)
        fprintf(stderr, "%d %s: %s\n", error.code, error.name, error.message);
    warren_node_close(node);
    return error.kind != WARREN_OK;
}
