/* The options with which `call` and `serve` say where a service is and how it talks. Main thread.
 */
#include "dialect_flags.h"

#include "report.h"

#include <string.h>

const warren_dialect *service_dialect;
bool service_is_foreign;

bool flag_dialect(const struct flag *flag, const char *text) {
    const warren_dialect *const dialects[] = {warren_plain_dialect(), warren_celery_dialect(),
                                              warren_nameko_dialect(), warren_nest_dialect(), NULL};
    const warren_dialect *const *dialect = dialects;
    while (*dialect && strcasecmp(text, (*dialect)->name) != 0)
        dialect++;
    service_dialect = *dialect;
    return *dialect || strcasecmp(text, "warren") == 0 ||
           complain("--%s takes warren, plain, celery, nameko or nest, not \"%s\"", flag->name,
                    text);
}

bool service_is_in_space(void) {
    return !service_is_foreign && service_dialect != warren_nameko_dialect();
}
