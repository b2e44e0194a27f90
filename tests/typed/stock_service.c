/* Handlers for the service of store.proto. */
#include "stock_service.h"

enum { PART_TIMEOUT_MS = 30000 };

static bool is_in_stock(warren_request *request, const Store__V1__Line *line) {
    if (line->count > MOST_IN_STOCK)
        warren_reply_failure(request, OUT_OF_STOCK, "out_of_stock", NULL, "too many of %s",
                             line->sku);
    return line->count <= MOST_IN_STOCK;
}

void stock_reserve(Store__V1__Stock__Reserve_Call call, const Store__V1__Order *order,
                   void *state) {
    Store__V1__Receipt receipt = {.customer_id = order->customer_id};
    for (size_t i = 0; i < order->n_lines; i++) {
        if (!is_in_stock(call.request, order->lines[i]))
            return;
        receipt.items += order->lines[i]->count;
    }
    store__v1__stock__reserve__reply(call, &receipt);
}

void stock_list(Store__V1__Stock__List_Call call, const Store__V1__Order *order, void *state) {
    warren_error error = {0};
    for (size_t i = 0; i < order->n_lines; i++) {
        if (!is_in_stock(call.request, order->lines[i]))
            return;
        const Store__V1__Receipt receipt = {.items = order->lines[i]->count};
        if (!store__v1__stock__list__reply_part(call, &receipt, PART_TIMEOUT_MS, &error)) {
            warren_reply_error(call.request, &error);
            return;
        }
    }
    warren_reply(call.request, NULL);
}

const Store__V1__Stock_Handlers stock_handlers = {.reserve = {stock_reserve}, .list = {stock_list}};
