/* Writing a node's report, as docs/monitoring.md describes it. On the I/O thread. */
#ifndef ENDPOINTS_OBSERVE_SNAPSHOT_H
#define ENDPOINTS_OBSERVE_SNAPSHOT_H

#include "endpoints/observe/telemetry.h"

/* New, or NULL without memory. */
json_t *snapshot_take(struct telemetry *telemetry);

/* New: a JSON string, which is empty for NULL. */
json_t *snapshot_text(const char *bytes);

/* Takes `item`. Without memory the whole list becomes NULL, and in the end the report does. */
void snapshot_append(json_t **list, json_t *item);

#endif
