/* Parses a node's report, which is untrusted input. No state. */
#ifndef ENDPOINTS_OBSERVE_REPORT_H
#define ENDPOINTS_OBSERVE_REPORT_H

#include <warren/report.h>

/* Returns a new report, which takes over `json`. A NULL `json` is reported as out of memory. */
warren_report *report_read(json_t *json, warren_error *error);

/* Borrowed: what does not work at the broker, as an array of strings. NULL if it does not say. */
static inline const json_t *report_problems(const warren_report *report) {
    return json_object_get(report->json, "problems");
}

#endif
