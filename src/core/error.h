/*
 * Fills in errors. Safe on any thread. Every function accepts a NULL `error`. Those that report a
 * failure return false, so a caller can write `return error_set(...)`.
 */
#ifndef CORE_ERROR_H
#define CORE_ERROR_H

#include <stdarg.h>
#include <stdlib.h>
#include <warren/error.h>

enum {
    CODE_BAD_REQUEST = 400,
    CODE_UNAUTHORIZED = 401,
    CODE_FORBIDDEN = 403,
    CODE_NOT_FOUND = 404,
    CODE_TIMEOUT = 408,
    CODE_CONFLICT = 409,
    CODE_TOO_LARGE = 413,
    CODE_TOO_MANY = 429,
    CODE_CANCELLED = 499,
    CODE_INTERNAL = 500,
    CODE_UNAVAILABLE = 503,
    CODE_DEADLOCK = 508,
};

/* `kind` determines the error's code, its name and whether it is retryable. */
bool error_set(warren_error *error, warren_error_kind kind, const char *format, ...)
    WARREN_PRINTF(3, 4);

/* Both set WARREN_NO_RESOURCE. The message is "out of memory", or "cannot ACTION: " followed by the
 * text of the errno value `number`. */
bool error_no_memory(warren_error *error);
bool error_system(warren_error *error, int number, const char *action);

/* The message is only the text of the errno value `number`. */
bool error_from_errno(warren_error *error, warren_error_kind kind, int number);

bool error_copy(warren_error *error, const warren_error *from);

/* Puts "CONTEXT: " in front of the message. */
bool error_prefix(warren_error *error, const char *format, ...) WARREN_PRINTF(2, 3);

/* Returns a heap copy, to be freed with error_free. If out of memory, returns a shared "out of
 * memory" error instead. */
const warren_error *error_clone(const warren_error *error);
void error_free(const warren_error *error);

/* Reports a NULL handle. If `error` already holds a failure, that one is kept, because it probably
 * explains why the handle is NULL. */
void error_missing_handle(warren_error *error, const char *what);

static inline bool handle_given(const void *handle, const char *what, warren_error *error) {
    if (!handle)
        error_missing_handle(error, what);
    return handle != NULL;
}

#define callback_given(callback, error)                                                            \
    ((callback) || error_set(error, WARREN_INVALID, "the callback is NULL"))

/* Calls malloc, and fills in `error` if it fails. */
static inline void *allocate(size_t size, warren_error *error) {
    void *memory = malloc(size);
    if (!memory)
        error_no_memory(error);
    return memory;
}

/* Refuses options that use a field which this release does not know. */
#define options_known(options, error)                                                              \
    error_unless_zero((options)->reserved, sizeof(options)->reserved / sizeof(uint64_t), error)
bool error_unless_zero(const uint64_t *reserved, size_t count, warren_error *error);

/* Refuses a `state_size` option that has no state, or is too large to be one's size. */
bool state_size_check(const void *state, size_t state_size, warren_error *error);

/* Refuses an option whose value is over `most`. */
bool option_at_most(const char *name, uint64_t value, uint64_t most, warren_error *error);

/* Returns a static name: "not_found" for 404 and so on, or "error" for an unknown code. */
const char *error_code_name(int code);

#endif
