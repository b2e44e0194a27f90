/* A small shop. Customers call the order service, whose three workers call the stock service:
 *
 *   customers --place--> orders (three workers) --reserve--> stock --events, a stream--> office
 *                                                              |
 *                                                            SQLite
 */
#ifndef SHOP_H
#define SHOP_H

#include <warren/warren.h>

#define SALES_ROUTE "shop.sales"

/* Each opens one worker of its service on `process`. */
bool stock_open(warren_process *process, warren_error *error);
bool orders_open(warren_process *process, warren_error *error);

/* Closes the stock's database, after the node. */
void stock_close(void);

/* Places the customers' orders. Returns false if the shop does not answer as expected. */
bool customers_visit(warren_process *process, warren_error *error);

/* Has an order and a restock delivered twice, and checks the totals. With `may_kill`, the cause is
 * that their workers are killed. */
bool crashes_show(warren_node *node, bool may_kill, warren_error *error);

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

/* Says how far `process` has come, and ends its whole program with SIGKILL. */
void crash(const warren_process *process, const char *progress);

/* The stock's SQLite file: SHOP_DB, else shop.db. */
const char *database_path(void);

#endif
