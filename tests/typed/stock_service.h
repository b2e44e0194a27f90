/* Handlers for the service of store.proto. */
#ifndef TYPED_STOCK_SERVICE_H
#define TYPED_STOCK_SERVICE_H

#include "store.warren.h"

enum { OUT_OF_STOCK = 409, MOST_IN_STOCK = 500 };

/* Both fail with OUT_OF_STOCK at a line for more than MOST_IN_STOCK. */
Store__V1__Stock__Reserve_Handler stock_reserve;
Store__V1__Stock__List_Handler stock_list;

/* It has no Delete. */
extern const Store__V1__Stock_Handlers stock_handlers;

/* An order from the customer "c-7", with a line for each count. It lasts as long as the block. */
#define LINE(number)                                                                               \
    &(Store__V1__Line) {                                                                           \
        .sku = "kettle", .count = (number)                                                         \
    }
#define ORDER(...)                                                                                 \
    &(Store__V1__Order) {                                                                          \
        .customer_id = "c-7", .lines = (Store__V1__Line *[]){__VA_ARGS__},                         \
        .n_lines = sizeof((Store__V1__Line *[]){__VA_ARGS__}) / sizeof(void *)                     \
    }

#endif
