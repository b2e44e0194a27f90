/* Errors of the kinds that warren_error_set cannot make. Any thread. Each library has a copy. */
#ifndef DATABASE_ERRORS_H
#define DATABASE_ERRORS_H

#include <warren/error.h>

enum failure {
    /* These four are retryable. */
    DATABASE_BUSY,
    DATABASE_AWAY,
    DATABASE_FULL,
    OUT_OF_MEMORY,

    DATABASE_REFUSED, /* Any other error of a statement. */
    INVALID_ARGUMENT,
    TOO_LARGE,
    WRONG_STATE,
    NOT_FOUND,
    CONFLICT,
};

/* Each returns false, and accepts NULL for `error`. The first three kinds start the message with
 * "the database is busy: " or the like. */
bool fail(warren_error *error, enum failure failure, const char *format, ...) WARREN_PRINTF(3, 4);
bool fail_with(warren_error *error, const warren_error *cause);
bool fail_no_memory(warren_error *error);

/* Refuses a NULL handle, and keeps an earlier error, which probably explains it. */
static inline bool handle_is_given(const void *handle, const char *what, warren_error *error) {
    if (!handle && error && error->kind == WARREN_OK)
        fail(error, INVALID_ARGUMENT, "the %s is NULL", what);
    return handle != NULL;
}

/* Refuses options that use a field which this release does not know. */
#define options_are_known(options, error)                                                          \
    reserved_is_zero((options)->reserved, sizeof(options)->reserved / sizeof(uint64_t), error)
bool reserved_is_zero(const uint64_t *reserved, size_t count, warren_error *error);

#endif
