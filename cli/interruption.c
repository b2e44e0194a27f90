/* Closes a node before a signal ends the program. A thread of its own waits for the signal. */
#include "interruption.h"

#include <pthread.h>
#include <signal.h>

static sigset_t signals;
static pthread_mutex_t closing = PTHREAD_MUTEX_INITIALIZER; /* The watcher never unlocks it. */
static warren_node *watched;

static void *watch(void *unused) {
    int number = 0;
    sigwait(&signals, &number);
    pthread_mutex_lock(&closing);
    pthread_sigmask(SIG_UNBLOCK, &signals, NULL); /* A second signal does not wait. */
    warren_node_close(watched);
    raise(number);
    return NULL;
}

void interruption_watch(warren_node *node) {
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, 0};
    watched = node;
    sigemptyset(&signals);
    for (const int *number = numbers; *number; number++) {
        struct sigaction action;
        if (sigaction(*number, NULL, &action) == 0 && action.sa_handler == SIG_DFL)
            sigaddset(&signals, *number);
    }
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    pthread_t watcher;
    if (pthread_create(&watcher, NULL, watch, NULL) == 0)
        pthread_detach(watcher);
    else
        pthread_sigmask(SIG_UNBLOCK, &signals, NULL);
}

void interruption_hold(void) {
    pthread_mutex_lock(&closing);
}

void interruption_close_node(void) {
    warren_node_close(watched);
    watched = NULL;
    pthread_mutex_unlock(&closing);
}
