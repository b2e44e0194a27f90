/* Checks that the messages of each key come in order, one at a time. Message N has the key
 * N % KEYS. Any thread. */
#ifndef DISPATCH_KEYED_H
#define DISPATCH_KEYED_H

#include "numbered.h"

enum { KEYS = 100, WORKERS = 4, KEYED_MESSAGES = 3000 };

/* Not locked, so that ThreadSanitizer sees two workers that have a key at once. */
static long last_of_key[KEYS];
static long worker_of_key[KEYS];
static struct tally keyed_total, keyed_by[WORKERS], keys_moved;

static inline uint64_t key_of(warren_message *message, void *state) {
    return (uint64_t)number_of(message) % KEYS;
}

static inline void check_keyed(warren_message *message, long worker) {
    const uint64_t key = key_of(message, NULL);
    const long number = number_of(message);
    if (number > KEYS && number != last_of_key[key] + KEYS)
        ck_abort_msg("%ld came after %ld", number, last_of_key[key]);
    if (number > KEYS && worker_of_key[key] != worker)
        tally_add(&keys_moved);
    last_of_key[key] = number;
    worker_of_key[key] = worker;
    tally_add(&keyed_by[worker]);
    tally_add(&keyed_total);
}

#endif
