/* Runs scripts/postgres around a shell, which lives until the test closes its input. The test's
 * thread. */
#include "database/private_postgres.h"

#include "support/harness.h"

#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

struct private_postgres {
    pid_t script;
    FILE *shell; /* Its input and its output. */
};

/* The shell prints the server's URL. Then it runs each verb that it reads, and prints the status.
 */
static const char shell_program[] = "echo \"$WARREN_TEST_POSTGRES_URL\"; "
                                    "while read -r verb; do \"$0\" \"$verb\" >&2; echo $?; done";

/* In a session of its own, since Check kills the test's process group before it could clean up. */
static pid_t spawn_script(int socket) {
    const char *const words[] = {POSTGRES_SCRIPT, "--setting",     "fsync=off", "sh", "-c",
                                 shell_program,   POSTGRES_SCRIPT, NULL};
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, socket, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, socket, STDOUT_FILENO);
    posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
    pid_t script = 0;
    ck_assert_int_eq(
        posix_spawn(&script, *words, &actions, &attributes, (char *const *)words, environ), 0);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return script;
}

static void read_line(const struct private_postgres *server, char line[PATH_MAX]) {
    ck_assert_msg(fgets(line, PATH_MAX, server->shell), "scripts/postgres has ended");
    line[strcspn(line, "\n")] = '\0';
}

struct private_postgres *private_postgres_open(void) {
    struct private_postgres *server = malloc(sizeof *server);
    ck_assert_ptr_nonnull(server);
    int ends[2];
    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), 0);
    *server = (struct private_postgres){spawn_script(ends[1]), fdopen(ends[0], "r")};
    close(ends[1]);
    char url[PATH_MAX];
    read_line(server, url);
    ck_assert_int_eq(setenv("WARREN_TEST_POSTGRES_URL", url, true), 0);
    return server;
}

void private_postgres_run(const struct private_postgres *server, const char *verb) {
    char status[PATH_MAX];
    ck_assert_int_gt(dprintf(fileno(server->shell), "%s\n", verb), 0);
    read_line(server, status);
    ck_assert_msg(strcmp(status, "0") == 0, "scripts/postgres %s failed", verb);
}

void private_postgres_close(struct private_postgres *server) {
    fclose(server->shell);
    ck_assert_int_eq(waitpid(server->script, NULL, 0), server->script);
    free(server);
}
