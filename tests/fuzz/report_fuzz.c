/* Another node's report, read and written out as metrics. */
#include "core/text.h"
#include "endpoints/observe/report.h"
#include "fuzz/target.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    json_t *json = json_loadb((const char *)data, size, 0, NULL);
    warren_report *report = json ? report_read(json, NULL) : NULL;
    if (!report)
        return 0;
    char *metrics = warren_report_to_prometheus(report, NULL);
    require(metrics && text_is_utf8(metrics, strlen(metrics)));
    /* No name starts a line of its own. */
    for (const char *line = metrics; *line; line = strchr(line, '\n') + 1)
        require(strncmp(line, "# ", 2) == 0 || strncmp(line, "warren_", strlen("warren_")) == 0);
    free(metrics);
    warren_report_free(report);
    return 0;
}
