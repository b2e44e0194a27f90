/* Checking a broker before going live, as `warren doctor` does. */
#ifndef WARREN_DOCTOR_H
#define WARREN_DOCTOR_H

#include <warren/node.h>

WARREN_BEGIN_API

typedef enum warren_finding_level {
    WARREN_FINDING_OK,      /* Nothing is wrong. */
    WARREN_FINDING_UNKNOWN, /* Warren could not find out. */
    WARREN_FINDING_WARNING, /* Some programs would be affected. */
    WARREN_FINDING_PROBLEM, /* Warren would not work, or would lose messages. */
} warren_finding_level;

/* One result of a check. A check may have several. */
typedef struct warren_finding {
    const char *check;          /* For programs, such as "version" or "permissions". */
    warren_finding_level level; /* How much it matters. */
    const char *text;           /* For people: one line on what was found. */
    const char
        *command; /* A shell command for the broker's host that fixes it or tells more, or NULL. */
} warren_finding;

/* Runs on the thread that called warren_diagnose. `finding` is borrowed. */
typedef void warren_finding_callback(const warren_finding *finding, void *state);

typedef struct warren_diagnose_options {
    /* The options that your program opens its node with, of which `space` and `max_body_size` are
     * checked against the broker. `log` and `on_state` are not called. */
    const warren_node_options *node;
    /* How long to watch for a policy that removes unused queues or waiting messages. Default 1 s.
     */
    unsigned wait_ms;
    void *state; /* Passed to the callback. */
    WARREN_RESERVED;
} warren_diagnose_options;

/* Connects to `url` as warren_node_open does, runs the checks, and calls back with each finding.
 * It blocks, even in a task. It changes no queue, exchange or message of any program, and the
 * queues that it makes go with its connection.
 *
 * Returns true whatever it found, unless it could not connect, or the broker stopped answering
 * before the checks were done. */
bool warren_diagnose(const char *url, warren_finding_callback *callback,
                     const warren_diagnose_options *options, warren_error *error);

WARREN_END_API

#endif
