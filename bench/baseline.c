/* The baselines' checks, numeric arguments and forked worker. Any thread may fail a check. */
#include "baseline.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { EXIT_USAGE = 2 };

static int ready[2]; /* A pipe from the worker. */

void baseline_fail(const char *action) {
    fprintf(stderr, "%s: %s failed\n", program_invocation_short_name, action);
    exit(EXIT_FAILURE);
}

long baseline_number(const char *word, long least, long most) {
    char *end = NULL;
    const long number = strtol(word, &end, 10);
    if (end == word || *end || number < least || number > most) {
        fprintf(stderr, "%s: %s is not a number from %ld to %ld\n", program_invocation_short_name,
                word, least, most);
        exit(EXIT_USAGE);
    }
    return number;
}

int baseline_start_worker(void (*work)(void)) {
    need(pipe(ready) == 0, "making a pipe");
    if (fork() == 0) {
        prctl(PR_SET_PDEATHSIG, SIGTERM);
        work();
        exit(EXIT_SUCCESS);
    }
    close(ready[1]);
    int value = 0;
    need(read(ready[0], &value, sizeof value) == sizeof value, "starting the worker");
    return value;
}

void baseline_report_ready(int value) {
    need(write(ready[1], &value, sizeof value) == sizeof value, "reporting readiness");
}

void baseline_wait_for_worker(void) {
    int status = 0;
    need(wait(&status) > 0 && status == 0, "the worker");
}
