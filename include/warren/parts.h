/* Streaming replies: answering a request in many parts, no faster than its caller reads them.
 *
 * Set `streams` in the warren_operation, and usually `as_task` too. The handler sends its parts. It
 * then ends the reply in the same way as it answers any request: with warren_reply(request, NULL),
 * a final result, or a failure. Only one thread at a time may send a request's parts or end its
 * reply. */
#ifndef WARREN_PARTS_H
#define WARREN_PARTS_H

#include <warren/rpc.h>

WARREN_BEGIN_API

/* Sends one part, and takes `part`. It waits up to `timeout_ms` for room in the caller's window,
 * and a task yields while it waits.
 *
 * WARREN_FULL means that there was no room in time. The reply can continue without this part.
 * WARREN_CANCELLED means that the caller is gone or the task was cancelled. The reply cannot
 * continue. */
bool warren_reply_part(warren_request *request, warren_message *part, unsigned timeout_ms,
                       warren_error *error);

/* Whether warren_reply_part would return without waiting. It might still fail. */
bool warren_request_has_room(warren_request *request);

/* Returns a new future that succeeds when there may be room, so check warren_request_has_room again
 * then. It succeeds at once if there is room now. Use it to send the parts of a deferred request
 * from callbacks. */
warren_future *warren_request_room(warren_request *request, warren_error *error);

WARREN_END_API

#endif
