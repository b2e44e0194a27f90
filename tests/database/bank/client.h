/* The bank's client. It draws the transfers from a seed, sends them, and knows what each balance
 * must become. Whatever goes wrong fails the test. Call these on the test's thread. */
#ifndef BANK_CLIENT_H
#define BANK_CLIENT_H

#include <warren/warren.h>

/* Accounts count from 0, and start with a balance of 0. They may be overdrawn. */
enum { ACCOUNT_COUNT = 200 };

struct client_counts {
    long copies;          /* Transfers that it sent twice on purpose. */
    long refusals;        /* Further calls, to an account that does not exist. */
    long repeated_events; /* Events that relays sent again. It misses some during a cut. */
};

/* Its endpoints close with `node`. Free it after that. */
struct client *client_open(warren_node *node, long transfer_count, uint64_t seed);
void client_free(struct client *client);

/* Sends those of the first `count` transfers that it has not sent yet, without waiting. */
void client_send(struct client *client, long count);

/* Counts the unconfirmed messages and the unanswered calls. */
long client_pending(const struct client *client);

long client_expected_balance(const struct client *client, int account);
struct client_counts client_counts(const struct client *client);

#endif
