/* The cron parser. A line that it accepts must fire, and its normal form must mean the same. */
#include "cron.h"
#include "fuzz/target.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    enum { NOW = 1800000000, MINUTE = 60 };
    char *line = strndup((const char *)data, size);
    struct cron cron;
    struct cron again;
    warren_error error = {0};
    if (cron_parse(line, &cron, &error)) {
        require(cron_parse(cron.text, &again, &error));
        require(memcmp(cron.values, again.values, sizeof cron.values) == 0);
        const int64_t next = cron_next(&cron, NULL, NOW);
        require(next > NOW && next % MINUTE == 0 && cron_next(&cron, NULL, next - 1) == next);
    } else {
        require(error.kind == WARREN_INVALID || error.kind == WARREN_TOO_LARGE);
        require(strstr(error.message, "the cron line"));
    }
    free(line);
    return 0;
}
