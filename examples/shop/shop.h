/* A small shop. Customers call the order service, whose three workers call the stock service:
 *
 *   customers --place--> orders (three workers) --reserve--> stock --events, a stream--> office
 */
#ifndef SHOP_H
#define SHOP_H

#include <warren/warren.h>

#define SALES_ROUTE "shop.sales"

/* Each opens one worker of its service on `process`. */
bool stock_open(warren_process *process, warren_error *error);
bool orders_open(warren_process *process, warren_error *error);

/* Places the customers' orders. Returns false if the shop does not answer as expected. */
bool customers_visit(warren_process *process, warren_error *error);

/* Returns a process that keeps placing orders while it runs. */
warren_process *crowd_open(warren_node *node, warren_error *error);

/* Retains the sales stream, and returns a subscriber to the events about refusals. */
warren_subscriber *office_open(warren_node *node, warren_error *error);

/* These print `count` refusals or sales, labelled with the name of `process`. */
bool office_print_refusals(warren_process *process, warren_subscriber *refusals, int count,
                           warren_error *error);
bool office_print_sales(warren_process *process, int count, warren_error *error);

/* Prints one line, labelled with the name of `process`. */
void say(const warren_process *process, const char *format, ...) WARREN_PRINTF(2, 3);

#endif
