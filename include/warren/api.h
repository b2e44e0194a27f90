/* The version, and the conventions that hold in every Warren header.
 *
 * Ownership. A pointer argument is borrowed for the length of the call unless its comment says
 * "takes". What is taken is taken on success and on failure alike. A returned pointer is "new" or
 * "borrowed" (it lives as long as the thing it came from). What is new you give back: a handle with
 * _close, a counted reference with _release, a copy with _free. Each of those accepts NULL.
 * A returned future is always new. A `state` pointer is handed back untouched. Closing a node
 * closes its processes, and closing a process closes whatever was opened on it.
 *
 * Errors. A function that can fail returns NULL or false and fills in its last argument, which may
 * be NULL. Start with `warren_error error = {0};`, and clear it again if you go on after a failure:
 * success leaves the error alone, except at the end of warren_answers_next. A function that is
 * given a NULL handle fails and keeps the failure that the error already holds. So a run of calls
 * needs one check at its end, though a later failure with a cause of its own replaces an earlier.
 * A handle that is optional, as in options, means its default when NULL: check that one first.
 *
 * Three kinds of function take no error, since their caller could do nothing about one:
 *   - Building a message. The function that sends it reports the fault.
 *   - Replying and settling. These do not wait for the broker, which delivers again whatever it
 *     has not seen settled. What goes wrong is logged.
 *   - Closing, which cannot fail. What it has to give up goes to the callback or future that waits
 *     for it, or else is logged with a count. To learn the outcome yourself, flush first.
 *
 * Options. Fill in the fields that you need with designated initialisers. Zero means the default
 * and a NULL pointer means all defaults. Nothing in them has to outlive the call.
 *
 * Time. Its unit ends its name. A timeout of 0 in options is the default. As an argument, 0 never
 * waits, and a task does not step aside for it. There is no value that stands for "for ever".
 *
 * Text. Strings end with a zero byte. One that is absent is NULL, unless its comment says "".
 *
 * Threads. Every function may be called from any thread unless its comment says otherwise.
 *
 * Later releases. No function changes, and no value of an enum. An enum may gain values, so a
 * `switch` on one needs a default. A struct with reserved room keeps its size, so you may hold it
 * by value or in an array. Any other is made only by Warren, and may gain fields at its end.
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

/* Ends a struct that the caller holds. Later fields take their room from it, so programs that are
 * already compiled keep working. Leave it zero: anything else is refused with WARREN_INVALID. */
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
