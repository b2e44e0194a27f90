/* Making the broker store a stream's packets, so that subscribers can replay them (stream.h). */
#ifndef WARREN_RETENTION_H
#define WARREN_RETENTION_H

#include <warren/node.h>

WARREN_BEGIN_API

/* The limits of a retained stream. If you set none and the stream exists, it is used as it is. If
 * you set one and the stream exists with other limits, you get WARREN_CONFLICT. The broker drops
 * old packets in batches, so it keeps somewhat more than the limits say. */
typedef struct warren_retention {
    uint64_t max_bytes;       /* Default 1 GiB. */
    uint64_t max_age_seconds; /* Default: any age. */
    WARREN_RESERVED;
} warren_retention;

/* Makes the broker store the packets of `route`, whoever sends them, until warren_stream_delete. If
 * `route` is an expression, every packet that matches is stored in one stream, which you read by
 * that same expression. A NULL `point` means "data". This waits for the broker. */
bool warren_stream_retain(warren_node *node, const char *point, const char *route,
                          const warren_retention *retention, warren_error *error);

/* Deletes the stored packets of `route`, and stops retaining it. This waits for the broker. */
bool warren_stream_delete(warren_node *node, const char *point, const char *route,
                          warren_error *error);

WARREN_END_API

#endif
