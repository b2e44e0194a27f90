/* The version, and the conventions that hold in every Warren header.
 *
 * Ownership. A pointer argument is borrowed for the length of the call unless its comment says
 * "takes". What is taken is taken on success and on failure alike. A returned pointer is "new"
 * (the caller releases or closes it) or "borrowed" (it lives as long as the thing it came from).
 * A `state` pointer is handed back untouched. Closing a node closes its processes, and closing a
 * process closes whatever was opened on it.
 *
 * Errors. A function that can fail returns NULL or false and fills in its last argument, which may
 * be NULL. Success leaves the error alone. A function that is given a NULL handle fails and keeps
 * the failure that the error already holds, so a run of calls that starts with
 * `warren_error error = {0};` needs one check at its end. Closing NULL does nothing.
 *
 * Options. Fill in the fields that you need with designated initialisers. Zero means the default
 * and a NULL pointer means all defaults. Nothing in them has to outlive the call.
 *
 * Threads. Every function may be called from any thread unless its comment says otherwise.
 */
#ifndef WARREN_API_H
#define WARREN_API_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define WARREN_BEGIN_API                                                                           \
    extern "C" {                                                                                   \
    _Pragma("GCC visibility push(default)")
#define WARREN_END_API                                                                             \
    _Pragma("GCC visibility pop")                                                                  \
    }
#else
#define WARREN_BEGIN_API _Pragma("GCC visibility push(default)")
#define WARREN_END_API _Pragma("GCC visibility pop")
#endif

/* Ends a struct that the caller fills in. Later fields take their room from it, so programs that
 * are already compiled keep working. Leave it zero. */
#define WARREN_RESERVED uint64_t reserved[12]

#define WARREN_PRINTF(format_index, first_index)                                                   \
    __attribute__((format(printf, format_index, first_index)))

/* The longest name, routing key or header name that AMQP can carry, in bytes. */
#define WARREN_NAME_MAX 255

WARREN_BEGIN_API

/* The library's version, such as "0.1.0". Static. */
const char *warren_version(void);

WARREN_END_API

#endif
