/* Runs scripts/broker for a test. A broker does not change once open, so any thread may use it. */
#include "support/broker.h"

#include <check.h>
#include <errno.h>
#include <limits.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MAX_NODES = 9,
    MAX_WORDS = 128,
    URL_SIZE = 64,
    NUMBER_SIZE = 16,
    OUTPUT_SIZE = 64 * 1024,
    SPARE_PORT_OFFSET = 20,
};

struct broker {
    char directory[sizeof "/tmp/warren-broker.XXXXXX"];
    char urls[MAX_NODES][URL_SIZE];
};

struct script_call {
    const char *words[MAX_WORDS];
    size_t count;
    char target[PATH_MAX];
};

static void add_word(struct script_call *call, const char *word) {
    ck_assert_uint_lt(call->count + 1, MAX_WORDS);
    call->words[call->count++] = word;
    call->words[call->count] = NULL;
}

static void add_option(struct script_call *call, const char *name, const char *value) {
    add_word(call, name);
    add_word(call, value);
}

static void add_options(struct script_call *call, const char *name, const char *const *values) {
    for (; values && *values; values++)
        add_option(call, name, *values);
}

static void begin(struct script_call *call, const char *verb, const struct broker *broker,
                  int node) {
    /* A precision of zero prints nothing for WHOLE_BROKER. */
    snprintf(call->target, sizeof call->target, "%s/%.0d", broker->directory, node);
    call->count = 0;
    add_word(call, BROKER_SCRIPT);
    add_option(call, verb, call->target);
}

/* Returns the wait status, or -1. It asserts nothing, since Check allows that only in a test. */
static int run_into(const char *const *words, FILE *output) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, fileno(output), STDOUT_FILENO);
    /* A broker that inherited the test's sockets would hold them open. */
    posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
    pid_t child = 0;
    int status = -1;
    if (posix_spawn(&child, BROKER_SCRIPT, &actions, NULL, (char *const *)words, environ) == 0)
        TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
    posix_spawn_file_actions_destroy(&actions);
    return status;
}

static char *run(const struct script_call *call) {
    static _Thread_local char output[OUTPUT_SIZE];
    FILE *file = tmpfile();
    ck_assert_ptr_nonnull(file);
    const int status = run_into(call->words, file);

    const ssize_t size = pread(fileno(file), output, sizeof output, 0);
    fclose(file);
    ck_assert_msg(size >= 0 && size < OUTPUT_SIZE, "scripts/broker printed too much");
    output[size] = '\0';
    ck_assert_msg(status == 0, "scripts/broker %s failed: %.500s", call->words[1], output);
    return output;
}

static void run_verb(const char *verb, const struct broker *broker, int node) {
    struct script_call call;
    begin(&call, verb, broker, node);
    run(&call);
}

struct broker *broker_open(const struct broker_options *options) {
    const struct broker_options chosen = options ? *options : (struct broker_options){0};
    struct broker *broker = malloc(sizeof *broker);
    ck_assert_ptr_nonnull(broker);
    *broker = (struct broker){.directory = "/tmp/warren-broker.XXXXXX"};
    ck_assert_ptr_nonnull(mkdtemp(broker->directory));

    char owner[NUMBER_SIZE];
    char nodes[NUMBER_SIZE];
    snprintf(owner, sizeof owner, "%d", getpid());
    snprintf(nodes, sizeof nodes, "%d", chosen.nodes ? chosen.nodes : 1);
    struct script_call call;
    begin(&call, "start", broker, WHOLE_BROKER);
    add_option(&call, "--owner", owner);
    add_option(&call, "--nodes", nodes);
    if (chosen.production)
        add_word(&call, "--production");
    add_options(&call, "--config", chosen.config);
    add_options(&call, "--setting", chosen.settings);
    add_options(&call, "--plugin", chosen.plugins);
    add_options(&call, "--vhost", chosen.vhosts);
    add_options(&call, "--quorum-vhost", chosen.quorum_vhosts);
    if (chosen.definitions)
        add_option(&call, "--definitions", chosen.definitions);

    char *urls = run(&call);
    for (size_t index = 0; urls && index < MAX_NODES; index++)
        snprintf(broker->urls[index], URL_SIZE, "%s", strsep(&urls, "\n"));
    return broker;
}

void broker_close(struct broker *broker) {
    run_verb("remove", broker, WHOLE_BROKER);
    free(broker);
}

bool broker_is_at_least(const struct broker *broker, int major, int minor) {
    const char *const words[] = {BROKER_SCRIPT, "version", broker ? broker->directory : NULL, NULL};
    char version[NUMBER_SIZE] = "";
    FILE *file = tmpfile();
    if (!file || run_into(words, file) != 0 ||
        pread(fileno(file), version, sizeof version - 1, 0) <= 0) {
        fputs("scripts/broker version failed\n", stderr);
        abort();
    }
    fclose(file);
    char *dot = NULL;
    const long found = strtol(version, &dot, 10);
    return found == major ? strtol(dot + 1, NULL, 10) >= minor : found > major;
}

const char *broker_vhost_url(const struct broker *broker, const char *login, const char *vhost) {
    static _Thread_local char url[PATH_MAX];
    snprintf(url, sizeof url, "amqp://%s@127.0.0.1:%d/%s", login ? login : "guest:guest",
             broker_port(broker, WHOLE_BROKER), strcmp(vhost, "/") == 0 ? "%2F" : vhost);
    return url;
}

const char *broker_url(const struct broker *broker, int node) {
    const int index = node == WHOLE_BROKER ? 0 : node - 1;
    ck_assert_msg(index >= 0 && index < MAX_NODES && *broker->urls[index], "no node %d", node);
    return broker->urls[index];
}

int broker_port(const struct broker *broker, int node) {
    return (int)strtol(strrchr(broker_url(broker, node), ':') + 1, NULL, 10);
}

int broker_spare_port(const struct broker *broker, int node) {
    return broker_port(broker, node) + SPARE_PORT_OFFSET;
}

void broker_kill(const struct broker *broker, int node) {
    run_verb("kill", broker, node);
}

void broker_start(const struct broker *broker, int node) {
    run_verb("start", broker, node);
}

void broker_restart(const struct broker *broker, int node) {
    run_verb("restart", broker, node);
}

const char *broker_ctl(const struct broker *broker, int node, ...) {
    struct script_call call;
    begin(&call, "ctl", broker, node);
    va_list arguments;
    va_start(arguments, node);
    for (const char *word; (word = va_arg(arguments, const char *));)
        add_word(&call, word);
    va_end(arguments);
    return run(&call);
}
