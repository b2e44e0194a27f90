/* One command while the broker carries it out, and the steps that commands share. The broker's lock
 * must be held. A function that returns false has filled in `error`. */
#ifndef TRANSPORT_MEMORY_JOB_H
#define TRANSPORT_MEMORY_JOB_H

#include "transport/memory/refusal.h"
#include "transport/memory/session.h"

struct mem_job {
    struct mem_session *session;
    struct mem_broker *broker;
    const struct command *command;
    struct answer answer;
    warren_error *error;
};

/* Running out of memory is no error of the channel: it ends the connection. */
static inline bool mem_job_starve(const struct mem_job *job) {
    mem_peer_starve(job->session->peer);
    return true;
}

static inline bool mem_is_reserved(const char *name) {
    return strncmp(name, "amq.", strlen("amq.")) == 0;
}

static inline bool mem_job_may_create(const struct mem_job *job, const char *kind,
                                      const char *name) {
    if (job->command->passive)
        return mem_refuse_missing(job->error, kind, name);
    return !mem_is_reserved(name) ||
           mem_refuse_access(job->error, "%s name '%s' contains reserved prefix 'amq.*'", kind,
                             name);
}

/* Succeeds with NULL if there is no such queue. */
static inline bool mem_job_find_queue(const struct mem_job *job, struct mem_queue **queue) {
    *queue = mem_queue_find(job->broker, job->command->queue);
    return !*queue || !(*queue)->owner || (*queue)->owner == job->session->peer ||
           mem_refuse_locked(job->error, job->command->queue);
}

#endif
