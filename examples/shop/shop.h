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

/* Plays the customers. False if the shop does not answer as it should. */
bool customers_visit(warren_process *process, warren_error *error);

/* A process that orders for as long as it runs. */
warren_process *crowd_open(warren_node *node, warren_error *error);

/* Has the sales retained, and returns a subscriber that collects the events about refusals. */
warren_subscriber *office_open(warren_node *node, warren_error *error);

/* Each tells of that many refusals, or sales, under the name of `process`. */
bool office_hear(warren_process *process, warren_subscriber *refusals, int count,
                 warren_error *error);
bool office_audit(warren_process *process, int count, warren_error *error);

/* Prints a line of the story under the name of `process`. */
void say(const warren_process *process, const char *format, ...) WARREN_PRINTF(2, 3);

#endif
