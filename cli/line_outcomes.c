/* Counts what became of the lines that a command has sent. The publisher's process writes the
 * counts, and the main thread reads them. */
#include "line_outcomes.h"

#include <pthread.h>
#include <stdlib.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static struct line_outcomes outcomes;

static void count_outcome(warren_message *result, const warren_error *error, void *state) {
    uint64_t *line = state;
    pthread_mutex_lock(&lock);
    if (!error)
        outcomes.confirmed++;
    else if (error->kind == WARREN_TOO_LARGE || error->kind == WARREN_NOT_FOUND)
        outcomes.refused++;
    else
        outcomes.uncertain++;
    if (error && (!outcomes.failed_line || *line < outcomes.failed_line)) {
        outcomes.failed_line = *line;
        outcomes.error = *error;
    }
    pthread_cond_signal(&changed);
    pthread_mutex_unlock(&lock);
    free(line);
}

bool line_outcomes_expect(uint64_t line, warren_publish_options *options) {
    uint64_t *state = malloc(sizeof *state);
    if (!state)
        return false;
    *state = line;
    *options = (warren_publish_options){.done = count_outcome, .state = state};
    return true;
}

void line_outcomes_forget(const warren_publish_options *options) {
    free(options->state);
}

bool line_outcomes_have_failure(void) {
    pthread_mutex_lock(&lock);
    const bool has_failure = outcomes.failed_line != 0;
    pthread_mutex_unlock(&lock);
    return has_failure;
}

struct line_outcomes line_outcomes_await(uint64_t count) {
    pthread_mutex_lock(&lock);
    while (outcomes.confirmed + outcomes.refused + outcomes.uncertain < count)
        pthread_cond_wait(&changed, &lock);
    const struct line_outcomes result = outcomes;
    pthread_mutex_unlock(&lock);
    return result;
}
