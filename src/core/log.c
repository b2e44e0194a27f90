/* A node's log. Any thread writes without blocking; the callback runs on the log's own thread. */
#include "core/log.h"

#include "core/container.h"
#include "core/text.h"
#include "core/thread.h"

#include <stdio.h>
#include <stdlib.h>

/* A callback that cannot keep up costs records, not memory. */
enum { MOST_WAITING = 1024, LINE_SIZE = 1024 };

struct entry {
    struct work work;
    struct log *log;
    warren_log_record record;
    char message[LINE_SIZE];
    char conversation[NAME_SIZE];
};

const char *warren_log_level_name(warren_log_level level) {
    switch (level) {
    case WARREN_LOG_DEBUG:
        return "debug";
    case WARREN_LOG_INFO:
        return "info";
    case WARREN_LOG_DEFAULT:
    case WARREN_LOG_WARNING:
        return "warning";
    default:
        return "error";
    }
}

static void print_record(const warren_log_record *record, void *state) {
    const char *level = warren_log_level_name(record->level);
    if (record->conversation)
        fprintf(stderr, "warren: %s: %s (conversation %s)\n", level, record->message,
                record->conversation);
    else
        fprintf(stderr, "warren: %s: %s\n", level, record->message);
}

static void deliver(struct work *work) {
    struct entry *entry = CONTAINER_OF(work, struct entry, work);
    struct log *log = entry->log;
    if (!log->afterwards)
        log->callback(&entry->record, log->state);

    pthread_mutex_lock(&log->lock);
    const unsigned dropped = --log->waiting == 0 ? log->dropped : 0;
    log->dropped -= dropped;
    pthread_mutex_unlock(&log->lock);
    if (dropped && !log->afterwards) {
        text_format(entry->message, sizeof entry->message,
                    "%u log records were dropped because the log could not keep up", dropped);
        log->callback(&(warren_log_record){WARREN_LOG_WARNING, clock_epoch_ms(), entry->message, 0},
                      log->state);
    }
    free(entry);
}

static void *run(void *argument) {
    struct log *log = argument;
    while (!log->stopping) {
        inbox_wait(&log->inbox, NEVER);
        inbox_collect(&log->inbox);
        while (inbox_run_next(&log->inbox))
            continue;
    }
    if (log->afterwards)
        log->afterwards->run(log->afterwards);
    return NULL;
}

static void note_stop(struct work *work) {
    CONTAINER_OF(work, struct log, stop)->stopping = true;
}

void log_init(struct log *log, warren_log_callback *callback, void *state, warren_log_level level) {
    *log = (struct log){
        .callback = callback ? callback : print_record,
        .state = state,
        .level = level == WARREN_LOG_DEFAULT ? WARREN_LOG_WARNING : level,
        .stop.run = note_stop,
    };
    inbox_init(&log->inbox);
    pthread_mutex_init(&log->lock, NULL);
}

void log_close(struct log *log) {
    pthread_mutex_lock(&log->lock);
    log->closed = true;
    pthread_mutex_unlock(&log->lock);
    if (!log->started)
        return;
    inbox_post(&log->inbox, &log->stop);
    pthread_join(log->thread, NULL);
}

bool log_close_from_callback(struct log *log, struct work *afterwards) {
    pthread_mutex_lock(&log->lock);
    const bool is_current = log->started && pthread_equal(log->thread, pthread_self());
    log->closed |= is_current;
    pthread_mutex_unlock(&log->lock);
    if (!is_current)
        return false;
    log->afterwards = afterwards;
    inbox_post(&log->inbox, &log->stop);
    pthread_detach(log->thread);
    return true;
}

void log_destroy(struct log *log) {
    inbox_destroy(&log->inbox);
    pthread_mutex_destroy(&log->lock);
}

/* With the lock held. */
static bool has_thread(struct log *log) {
    if (!log->started && !log->closed)
        log->started = thread_start_without_signals(&log->thread, "warren-log", run, log, NULL);
    return log->started && !log->closed;
}

bool log_post(struct log *log, struct work *work) {
    pthread_mutex_lock(&log->lock);
    const bool accepted = has_thread(log) && inbox_post(&log->inbox, work);
    pthread_mutex_unlock(&log->lock);
    return accepted;
}

static bool enqueue(struct log *log, struct entry *entry) {
    pthread_mutex_lock(&log->lock);
    const bool accepted = has_thread(log) && log->waiting < MOST_WAITING;
    if (accepted) {
        log->waiting++;
        inbox_post(&log->inbox, &entry->work);
    } else {
        log->dropped++;
    }
    pthread_mutex_unlock(&log->lock);
    return accepted;
}

void log_write(struct log *log, warren_log_level level, const warren_conversation *about,
               const char *format, ...) {
    struct entry *entry = log && level >= log->level ? malloc(sizeof *entry) : NULL;
    if (!entry)
        return;
    char raw[LINE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    text_vformat(raw, sizeof raw, format, arguments);
    va_end(arguments);

    const char *id = warren_conversation_id(about);
    text_escape(entry->message, sizeof entry->message, raw);
    text_escape(entry->conversation, sizeof entry->conversation, id ? id : "");
    entry->work.run = deliver;
    entry->log = log;
    entry->record = (warren_log_record){level, clock_epoch_ms(), entry->message,
                                        id ? entry->conversation : NULL};
    if (!enqueue(log, entry))
        free(entry);
}
