/* A count that any thread raises and a test waits on. `struct tally done = {0};` is ready to use.
 */
#ifndef SUPPORT_TALLY_H
#define SUPPORT_TALLY_H

#include <stdbool.h>

struct tally {
    long count;
};

/* Returns the new count. */
long tally_add(struct tally *tally);

long tally_count(const struct tally *tally);

/* Whether it reaches `count` within `timeout_ms`. */
bool tally_reaches(const struct tally *tally, long count, unsigned timeout_ms);

/* Fails the test unless it reaches `count` within PATIENCE_MS. */
#define tally_await(tally, count)                                                                  \
    ck_assert_msg(tally_reaches(tally, count, PATIENCE_MS), "%s is at %ld, not %ld", #tally,       \
                  tally_count(tally), (long)(count))

#endif
