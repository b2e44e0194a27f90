/* A typed service and a call to it. WARREN_URL=mem://stock needs no broker. */
#include "shop.warren.h"

#include <stdio.h>

static void reserve(Shop__Stock__Reserve_Call call, const Shop__Order *order, void *state) {
    Shop__Receipt receipt = {0};
    for (size_t i = 0; i < order->n_lines; i++)
        receipt.items += order->lines[i]->count;
    shop__stock__reserve__reply(call, &receipt);
}

int main(void) {
    warren_error error = {0};
    warren_node *node = warren_node_open(NULL, NULL, &error);
    warren_process *process = warren_process_open(node, "stock", NULL, &error);
    const Shop__Stock_Handlers handlers = {.reserve = {reserve}};
    warren_rpc_client *stock = NULL;
    if (shop__stock__serve(process, "stock", &handlers, NULL, &error) &&
        warren_process_start(process, &error))
        stock = warren_rpc_client_open(process, "stock", NULL, &error);

    Shop__Line *lines[] = {&(Shop__Line){.sku = "kettle", .count = 2}};
    const Shop__Order order = {.customer = "c-7", .n_lines = 1, .lines = lines};
    const Shop__Receipt *receipt = shop__stock__reserve(stock, &order, NULL, &error);
    if (receipt)
        printf("%d items are set aside\n", receipt->items);
    else
        fprintf(stderr, "stock: %s\n", error.message);

    warren_protobuf_free(receipt);
    warren_node_close(node);
    return error.kind != WARREN_OK;
}
