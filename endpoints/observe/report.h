/* Reading a report, which may come from anyone. Any thread. */
#ifndef ENDPOINTS_OBSERVE_REPORT_H
#define ENDPOINTS_OBSERVE_REPORT_H

#include <warren/report.h>

/* New. Takes `json`, where NULL means that memory ran out. */
warren_report *report_read(json_t *json, warren_error *error);

#endif
