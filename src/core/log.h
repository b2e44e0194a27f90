/* A node's log. Any thread writes without blocking; the callback runs on the log's own thread,
 * which starts with the first record. */
#ifndef CORE_LOG_H
#define CORE_LOG_H

#include "core/inbox.h"

#include <pthread.h>
#include <stdarg.h>
#include <warren/conversation.h>
#include <warren/log.h>

struct log {
    warren_log_callback *callback;
    void *state;
    warren_log_level level;
    struct inbox inbox;
    struct work stop;
    struct work *afterwards; /* Of a close from the callback. */
    bool stopping;           /* The log's thread owns it. */
    pthread_mutex_t lock;
    pthread_t thread;
    bool started;
    bool closed;
    unsigned waiting;
    unsigned dropped;
};

/* A NULL `callback` writes lines to standard error. */
void log_init(struct log *log, warren_log_callback *callback, void *state, warren_log_level level);

/* Delivers the records that wait, and drops any later one. */
void log_close(struct log *log);

/* If the caller is in the log's callback, which log_close cannot wait for: drops all other records,
 * runs `afterwards` once the callback has returned, and returns true. */
bool log_close_from_callback(struct log *log, struct work *afterwards);

void log_destroy(struct log *log);

/* Runs `work` on the log's thread, in order with the records. False if it will not run. */
bool log_post(struct log *log, struct work *work);

/* On the log's thread: whether a callback has closed the log, so that no other may follow. */
static inline bool log_is_abandoned(const struct log *log) {
    return log->afterwards != NULL;
}

/* `log` and `about` may be NULL. */
void log_write(struct log *log, warren_log_level level, const warren_conversation *about,
               const char *format, ...) WARREN_PRINTF(4, 5);

/* Either may be NULL. */
struct log_source {
    const char *process;
    const warren_conversation *conversation;
};

void log_vwrite(struct log *log, warren_log_level level, struct log_source source,
                const char *format, va_list arguments) WARREN_PRINTF(4, 0);

/* Where there is no log: prints a warning or an error at once. */
void log_print(warren_log_level level, struct log_source source, const char *format,
               va_list arguments) WARREN_PRINTF(3, 0);

#endif
