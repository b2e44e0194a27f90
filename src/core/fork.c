/* Counts forks. Safe on any thread. */
#include "core/fork.h"

#include "core/error.h"

#include <pthread.h>

unsigned fork_count;

static void count_fork(void) {
    fork_count++;
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, count_fork);
}

bool fork_refuse(warren_error *error) {
    return error_set(error, WARREN_WRONG_STATE,
                     "the handle was opened before a fork, and its threads do not exist in the "
                     "child; open a new one there");
}
