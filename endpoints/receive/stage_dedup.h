/* The ids that a listener has handled, so that a second copy is not handled again. Any thread,
 * under the lock here. */
#ifndef ENDPOINTS_RECEIVE_STAGE_DEDUP_H
#define ENDPOINTS_RECEIVE_STAGE_DEDUP_H

#include "endpoints/receive/delivery.h"

struct repeats;

/* New. */
struct repeats *repeats_new(unsigned most, warren_error *error);
void repeats_free(struct repeats *repeats);

/* Just before the handler, when the interceptors have vouched for the message. True if it is a
 * copy: that is settled as the first one was, now or when the first is. */
bool repeats_take(struct delivery *delivery);

/* With a `remembered` entry: keeps a request's answer, before the interceptors change it, for its
 * copies. */
void repeats_note_answer(struct delivery *delivery, warren_message *answer);

/* For a delivery that has a `remembered` entry, as it is settled. */
void repeats_note_settled(struct delivery *delivery, enum settlement settlement);

#endif
