/* Having the broker keep the packets of a stream, for readers to replay (stream.h). */
#ifndef WARREN_RETENTION_H
#define WARREN_RETENTION_H

#include <warren/node.h>

WARREN_BEGIN_API

/* With no limit set, a stream that exists is used as it is. With one, a stream that exists with
 * other limits is a WARREN_CONFLICT. The broker drops old packets in batches, so it keeps more. */
typedef struct warren_retention {
    uint64_t max_bytes;       /* Default 1 GiB. */
    uint64_t max_age_seconds; /* Default: any age. */
    WARREN_RESERVED;
} warren_retention;

/* From now until warren_stream_delete, the broker keeps the packets of `route`, whoever sends them.
 * A route expression keeps all that it matches in one stream, which is read by that expression.
 * A NULL `point` is "data". It waits for the broker. */
bool warren_stream_retain(warren_node *node, const char *point, const char *route,
                          const warren_retention *retention, warren_error *error);

/* Drops what was kept for `route`, and keeps no more. It waits for the broker. */
bool warren_stream_delete(warren_node *node, const char *point, const char *route,
                          warren_error *error);

WARREN_END_API

#endif
