/* Deletes a message's abandoned crash marks once that message is done. The I/O thread owns it.
 *
 * Usually they go when its isolation ends. But a slow handler or a slow move to the dead letters
 * outlasts the isolation, and a poison part of a pack comes again until its whole pack is done. */
#ifndef ENDPOINTS_RECEIVE_CRASH_CLEANUP_H
#define ENDPOINTS_RECEIVE_CRASH_CLEANUP_H

#include "endpoints/receive/delivery.h"
#include "endpoints/receive/digest.h"

/* Starts as zeros. */
SLIST_HEAD(crash_cleanup, message_marks);

/* Remembers the slots of a delivery that is not yet released. Without memory, they expire. */
void crash_cleanup_add(struct crash_cleanup *cleanup, const struct delivery *delivery,
                       const char digest[DIGEST_TEXT_SIZE], uint32_t slots, bool awaits_pack);

/* For every redelivery. One that comes again keeps its marks. */
void crash_cleanup_note_release(struct crash_cleanup *cleanup, const struct delivery *delivery,
                                bool comes_again);

/* Forgets all marks, and leaves them at the broker. */
void crash_cleanup_clear(struct crash_cleanup *cleanup);

#endif
