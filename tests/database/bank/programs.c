/* Starts, kills and stops the bank's programs. The test's thread owns them. */
#include "database/bank/programs.h"

#include "core/text.h"
#include "support/harness.h"

#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LOG_SIZE = 1 << 16 };

static struct program {
    pid_t pid;
    int log; /* Its standard error since it last started. */
} programs[PROGRAM_COUNT];

static const char *broker;
static const char *database;

static const char *role_of(int number) {
    if (number < WORKER_COUNT)
        return "transfers";
    return number == EVENT_CONSUMER ? "events" : "relay";
}

/* Borrowed until the next call. */
static const char *log_of(int number) {
    static char text[LOG_SIZE];
    const ssize_t size = pread(programs[number].log, text, sizeof text - 1, 0);
    text[size > 0 ? size : 0] = '\0';
    return text;
}

static void print_log(int number) {
    fprintf(stderr, "---- program %d (%s) ----\n%s", number, role_of(number), log_of(number));
}

void programs_print_logs(void) {
    for (int number = 0; number < PROGRAM_COUNT; number++)
        print_log(number);
}

static bool has_said_ready(int number) {
    const char *log = log_of(number);
    return strncmp(log, "ready\n", strlen("ready\n")) == 0 || strstr(log, "\nready\n");
}

/* The environment is built here, since setenv is not safe beside the node's threads. */
static void spawn(struct program *program, const char *const *words) {
    char url[PATH_MAX];
    char space[PATH_MAX];
    text_format(url, sizeof url, "WARREN_URL=%s", broker);
    text_format(space, sizeof space, "WARREN_SPACE=%s", test_space());
    size_t count = 0;
    while (environ[count])
        count++;
    char **variables = calloc(count + 3, sizeof *variables);
    ck_assert_ptr_nonnull(variables);
    variables[0] = url;
    variables[1] = space;
    memcpy(variables + 2, environ, count * sizeof *variables);

    program->log = memfd_create("log", MFD_CLOEXEC);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, program->log, STDERR_FILENO);
    posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
    ck_assert_int_eq(
        posix_spawn(&program->pid, *words, &actions, NULL, (char *const *)words, variables), 0);
    posix_spawn_file_actions_destroy(&actions);
    free(variables);
}

static void start(int number) {
    const char *const relay[] = {WARREN_COMMAND, "outbox", "relay", "--db", database, NULL};
    const char *const worker[] = {BANK_WORKER, role_of(number), database, NULL};
    spawn(&programs[number], strcmp(role_of(number), "relay") == 0 ? relay : worker);
}

/* For a program that has ended. A sanitizer's report may have been cut short by a kill. */
static void finish(int number, int status, bool is_expected) {
    const char *log = log_of(number);
    const bool is_sound = is_expected && !strstr(log, "Sanitizer") && !strstr(log, "runtime error");
    if (!is_sound || getenv("WARREN_TEST_LOG"))
        print_log(number);
    ck_assert_msg(is_sound, "program %d (%s) ended with wait status %#x", number, role_of(number),
                  status);
    close(programs[number].log);
}

void programs_supervise(void) {
    for (int number = 0; number < PROGRAM_COUNT; number++) {
        int status = 0;
        if (waitpid(programs[number].pid, &status, WNOHANG) > 0) {
            finish(number, status, WIFEXITED(status) && !has_said_ready(number));
            start(number);
        }
    }
}

static bool is_ready(int number) {
    programs_supervise();
    return has_said_ready(number);
}

static void await_all_ready(void) {
    for (int number = 0; number < PROGRAM_COUNT; number++)
        assert_eventually(is_ready(number));
}

static void await_end(int number, int expected_status) {
    int status = 0;
    assert_eventually(waitpid(programs[number].pid, &status, WNOHANG) > 0);
    finish(number, status, status == expected_status);
}

static void end_all(int signal_number, int expected_status) {
    await_all_ready();
    for (int number = 0; number < PROGRAM_COUNT; number++)
        ck_assert_int_eq(kill(programs[number].pid, signal_number), 0);
    for (int number = 0; number < PROGRAM_COUNT; number++)
        await_end(number, expected_status);
}

void programs_start(const char *broker_url, const char *database_address) {
    broker = broker_url;
    database = database_address;
    for (int number = 0; number < PROGRAM_COUNT; number++)
        start(number);
    await_all_ready();
}

void programs_kill(int number) {
    assert_eventually(is_ready(number));
    ck_assert_int_eq(kill(programs[number].pid, SIGKILL), 0);
    await_end(number, W_EXITCODE(0, SIGKILL));
    start(number);
}

void programs_kill_all(void) {
    end_all(SIGKILL, W_EXITCODE(0, SIGKILL));
    for (int number = 0; number < PROGRAM_COUNT; number++)
        start(number);
}

void programs_stop(void) {
    end_all(SIGTERM, W_EXITCODE(0, 0));
}
