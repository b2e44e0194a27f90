/* A delayed message's time, and the headers that lead it through the ladder. No state. */
#ifndef ENDPOINTS_SEND_DELAY_MESSAGE_H
#define ENDPOINTS_SEND_DELAY_MESSAGE_H

#include "core/clock.h"
#include "core/message.h"

/* When a message is due, on both clocks. */
struct due_time {
    instant at;
    int64_t epoch_ms;
};

/* Each fails if the time is too far ahead. */
bool due_time_after(struct due_time *due, uint64_t delay_ms, warren_error *error);
bool due_time_at(struct due_time *due, int64_t epoch_ms, warren_error *error);

/* Returns that time, or the latest that the ladder reaches. */
struct due_time due_time_at_most(int64_t epoch_ms);

/* The highest rung that a message needs if it is sent now, or 0 if it is due. */
unsigned delay_top_rung(struct due_time due);

/* RabbitMQ 4.0 to 4.2 move a message of high priority ahead of older ones, which then cannot expire
 * until it has. So such messages have rungs of their own. */
bool delay_is_high_priority(const warren_message *message);

/* Fails if the message has no room for the headers that it gains on its way. */
bool delay_check_headers(const char *space, const warren_message *message, const char *key,
                         warren_error *error);

/* Returns a new, sealed copy of `message`, to be published now to the entry of the rung that it
 * stores in `rung`. The copy has a fault if out of memory. */
warren_message *delay_make_copy(warren_message *message, const char *exit, struct due_time due,
                                unsigned *rung);

/* Removes the headers that lead an unsealed message through the ladder. */
void delay_remove_routing(warren_message *message);

#endif
