/* What a node has to say that is no call's result: a lost connection, a repaired consumer. Your own
 * code writes to the same log with warren_log, in process.h. */
#ifndef WARREN_LOG_H
#define WARREN_LOG_H

#include <warren/api.h>

WARREN_BEGIN_API

typedef enum warren_log_level {
    WARREN_LOG_DEFAULT, /* In options: WARREN_LOG_WARNING. */
    WARREN_LOG_DEBUG,   /* Detail, for finding a fault. */
    WARREN_LOG_INFO,    /* Ordinary events, such as a retry. */
    WARREN_LOG_WARNING, /* Trouble, such as a lost connection or a dead letter. */
    WARREN_LOG_ERROR,   /* A fault, such as a handler that gave no reply. */
    WARREN_LOG_NONE,    /* In options: log nothing. */
} warren_log_level;

/* Borrowed for the length of the callback. */
typedef struct warren_log_record {
    warren_log_level level;   /* From WARREN_LOG_DEBUG to WARREN_LOG_ERROR. */
    int64_t time_ms;          /* Since the epoch. */
    const char *message;      /* One line: control characters are escaped. */
    const char *conversation; /* The id of the conversation that it is about, or NULL. */
    const char *trace_id;     /* Of that conversation's W3C trace, or NULL. */
    const char *process;      /* The name of the process that called warren_log, or NULL. */
} warren_log_record;

/* Runs on a thread that does nothing else, one record at a time, so it may block. */
typedef void warren_log_callback(const warren_log_record *record, void *state);

/* A log callback that writes each record as one line of JSON. Its state is a FILE *, or NULL for
 * standard error. */
void warren_log_json(const warren_log_record *record, void *file);

/* "debug", "info", "warning", "error", or else "unknown". Static. */
const char *warren_log_level_name(warren_log_level level);

WARREN_END_API

#endif
