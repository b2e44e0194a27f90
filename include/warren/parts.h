/* Answering a request in many parts, no faster than its caller reads them.
 *
 * Set `streams` in the warren_operation, and usually `as_task`. The handler sends parts, then ends
 * the stream as it would answer any request: with warren_reply(request, NULL), a last result, or a
 * failure. One thread at a time sends a request's parts and its end.
 */
#ifndef WARREN_PARTS_H
#define WARREN_PARTS_H

#include <warren/rpc.h>

WARREN_BEGIN_API

/* Takes `part` and sends it, waiting up to `timeout_ms` for the caller to make room.
 * A task steps aside meanwhile. After WARREN_FULL (no room in time) the stream can go on without
 * this part. After WARREN_CANCELLED (the caller is gone, or the task is cancelled) it cannot. */
bool warren_reply_part(warren_request *request, warren_message *part, unsigned timeout_ms,
                       warren_error *error);

/* Whether warren_reply_part would return without waiting, be it in success or in failure. */
bool warren_request_has_room(warren_request *request);

/* New: succeeds when warren_request_has_room is worth asking again, and at once if it is true.
 * For a deferred request that is fed from callbacks. */
warren_future *warren_request_room(warren_request *request, warren_error *error);

WARREN_END_API

#endif
