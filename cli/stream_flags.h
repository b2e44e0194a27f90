/* The options that the `stream` commands share. Main thread. */
#ifndef CLI_STREAM_FLAGS_H
#define CLI_STREAM_FLAGS_H

#include "flag.h"

#include <warren/stream.h>

/* clang-format off */
#define POINT_FLAG(point) {"point", "NAME", flag_text, point, "The exchange point. Default: data."}

#define RETENTION_FLAGS(retention)                                                                 \
    {"retain-size", "SIZE", flag_size, &(retention).max_bytes,                                     \
     "Keeps about this much, such as 500MB. Default: 1GiB."},                                      \
    {"retain-for", "AGE", flag_age, &(retention).max_age_seconds,                                  \
     "Keeps packets about this long, such as 12h or 7d."}
/* clang-format on */

flag_reader flag_start; /* Sets the start in a warren_stream_subscriber_options. */

#endif
