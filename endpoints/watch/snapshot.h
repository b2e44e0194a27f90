/* Writing a node's report, as docs/monitoring.md describes it. On the I/O thread. */
#ifndef ENDPOINTS_WATCH_SNAPSHOT_H
#define ENDPOINTS_WATCH_SNAPSHOT_H

#include "endpoints/watch/watch.h"

/* New, or NULL without memory. */
json_t *snapshot_take(struct watch *watch);

#endif
