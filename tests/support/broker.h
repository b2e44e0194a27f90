/* A private RabbitMQ for a test that stops, kills or reconfigures it: scripts/broker from C.
 *
 * Open one in a test or in an unchecked fixture. It takes seconds to start, and is removed when it
 * is closed or when the process that opened it ends. Whatever goes wrong here fails the test.
 */
#ifndef SUPPORT_BROKER_H
#define SUPPORT_BROKER_H

#include <stdbool.h>

struct broker;

struct broker_options {
    const char *const *config;   /* Lines for rabbitmq.conf, then NULL. @PORT@ is the spare port. */
    const char *const *settings; /* Erlang terms for advanced.config, then NULL. */
    const char *const *plugins;  /* Ends with NULL. */
    int nodes;                   /* More than one make a cluster. */
    bool production;             /* Set up as the shared one is under scripts/test --production. */
    /* The rest is imported whenever a node starts, which costs far less than rabbitmqctl. */
    const char *const *vhosts;        /* More vhosts for guest. Ends with NULL. */
    const char *const *quorum_vhosts; /* The same, with quorum as the default type. May hold "/". */
    const char *definitions; /* JSON as RabbitMQ exports it. A user may have a plain "password". */
};

/* Nodes count from 1. This stands for all of them, or for the first where only one makes sense. */
enum { WHOLE_BROKER = 0 };

/* `options` may be NULL. */
struct broker *broker_open(const struct broker_options *options);
void broker_close(struct broker *broker);

/* With NULL for `broker`, it tells of the next one to be opened, and works outside a test too. */
bool broker_is_at_least(const struct broker *broker, int major, int minor);

/* `login` is "user:password", or NULL for guest. Borrowed until this thread's next call to it. */
const char *broker_vhost_url(const struct broker *broker, const char *login, const char *vhost);

/* These stay the same when a node starts again. */
const char *broker_url(const struct broker *broker, int node);
int broker_port(const struct broker *broker, int node);
int broker_spare_port(const struct broker *broker, int node);

/* Each returns when it is done. */
void broker_kill(const struct broker *broker, int node); /* with SIGKILL */
void broker_start(const struct broker *broker, int node);
void broker_restart(const struct broker *broker, int node);

/* Runs rabbitmqctl with the arguments, which end with NULL. Returns what it printed, which is
 * borrowed until this thread's next call to any function here. */
const char *broker_ctl(const struct broker *broker, int node, ...) __attribute__((sentinel));

#endif
