/* One run of warren_diagnose, and its checks. The calling thread owns it. */
#ifndef ENDPOINTS_DOCTOR_DIAGNOSIS_H
#define ENDPOINTS_DOCTOR_DIAGNOSIS_H

#include "endpoints/doctor/probe_channel.h"

#include <warren/doctor.h>

enum {
    FINDING_SIZE = 4096,
    QUOTED_SIZE = 8 * NAME_SIZE, /* Holds a name that is escaped and then quoted for the shell. */
};

struct diagnosis {
    warren_finding_callback *callback;
    void *state;
    unsigned wait_ms;
    const struct settings *settings;
    struct probe_channel probe;
    struct probe_connection connection;
    char unique[sizeof "doctor-" + NODE_ID_SIZE]; /* A NAME that no program uses. */
    warren_error queue_limit; /* The refusal of a queue for being one too many, or WARREN_OK. */
    const char *check;        /* The one in progress. */
};

/* `command` may be NULL. */
void diagnosis_report(const struct diagnosis *diagnosis, warren_finding_level level,
                      const char *command, const char *format, ...) WARREN_PRINTF(4, 5);

/* Reports that `error` kept the check from finding out. */
void diagnosis_report_unknown(const struct diagnosis *diagnosis, const warren_error *error);

/* Makes `text` one word for the shell. */
void diagnosis_quote(char quoted[QUOTED_SIZE], const char *text);

/* Writes "rabbitmqctl ACTION -p VHOST", and then `rest`. */
void diagnosis_ctl(const struct diagnosis *diagnosis, char command[FINDING_SIZE],
                   const char *action, const char *rest);

/* Declares an exclusive queue. What it drops or expires goes to the queue `dead_letters`, and never
 * to where a policy would send it. `ttl_ms` is negative for none. `error` is not NULL. */
bool diagnosis_declare(struct diagnosis *diagnosis, const char *queue, const char *dead_letters,
                       int ttl_ms, warren_error *error);

/* ---- The checks. Each reports at least one finding. ---- */

void check_version(struct diagnosis *diagnosis);
void check_tls(struct diagnosis *diagnosis);
void check_channels(struct diagnosis *diagnosis);
void check_limits(struct diagnosis *diagnosis);

void check_permissions(struct diagnosis *diagnosis);
/* In place of all the others, for a user who may not open the vhost. */
void check_refused_vhost(struct diagnosis *diagnosis, const warren_error *denial);

void check_queue_type(struct diagnosis *diagnosis);
void check_policies(struct diagnosis *diagnosis);

void check_alarms(struct diagnosis *diagnosis);
void check_clock(struct diagnosis *diagnosis);
void check_interceptors(struct diagnosis *diagnosis);
void check_message_size(struct diagnosis *diagnosis);

#endif
