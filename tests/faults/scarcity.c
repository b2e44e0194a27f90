/* Makes allocations fail. Any thread. */
#include "faults/scarcity.h"

#include <errno.h>
#include <event2/event.h>
#include <jansson.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdlib.h>

static atomic_bool is_scarce, lasts, has_struck;
static atomic_long left;

static bool is_granted(void) {
    if (!is_scarce)
        return true;
    const long before = left--;
    if (before > 0 || (before < 0 && !lasts))
        return true;
    has_struck = true;
    errno = ENOMEM;
    return false;
}

#define WRAP(type, name, parameters, arguments, failure)                                           \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters;                                                                 \
    type __wrap_##name parameters {                                                                \
        return is_granted() ? __real_##name arguments : (failure);                                 \
    }

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names. */
WRAP(void *, malloc, (size_t size), (size), NULL)
WRAP(void *, aligned_alloc, (size_t alignment, size_t size), (alignment, size), NULL)
WRAP(void *, calloc, (size_t count, size_t size), (count, size), NULL)
WRAP(void *, realloc, (void *memory, size_t size), (memory, size), NULL)
WRAP(void *, reallocarray, (void *memory, size_t count, size_t size), (memory, count, size), NULL)
WRAP(char *, strdup, (const char *text), (text), NULL)
WRAP(char *, strndup, (const char *text, size_t size), (text, size), NULL)
WRAP(int, vasprintf, (char **text, const char *format, va_list list), (text, format, list), -1)
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static void ignore_warning(int severity, const char *message) {
}

__attribute__((constructor)) static void hook_libraries(void) {
    event_set_log_callback(ignore_warning);
    json_set_alloc_funcs(malloc, free);
    event_set_mem_functions(malloc, realloc, free);
}

void scarcity_begin(long granted, bool is_lasting) {
    left = granted;
    lasts = is_lasting;
    has_struck = false;
    is_scarce = true;
}

bool scarcity_has_struck(void) {
    return has_struck;
}

bool scarcity_end(void) {
    is_scarce = false;
    return has_struck;
}
