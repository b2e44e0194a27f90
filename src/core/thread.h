/* Starting threads and waiting on them, with monotonic deadlines. Any thread. */
#ifndef CORE_THREAD_H
#define CORE_THREAD_H

#include "core/clock.h"

#include <pthread.h>
#include <semaphore.h>
#include <warren/error.h>

typedef void *thread_function(void *argument);

/* `name` is cut to the 15 bytes that the system keeps. */
bool thread_start(pthread_t *thread, const char *name, thread_function *function, void *argument,
                  warren_error *error);

/* For the library's own threads: the program's signals go elsewhere, and SIGPIPE is EPIPE. */
bool thread_start_without_signals(pthread_t *thread, const char *name, thread_function *function,
                                  void *argument, warren_error *error);

/* Waits for a post that is certain to come. */
void thread_await(sem_t *semaphore);

void condvar_init(pthread_cond_t *condition);

/* False once `deadline` has passed. */
bool condvar_wait(pthread_cond_t *condition, pthread_mutex_t *lock, instant deadline);

/* From now on, waking the calling thread interrupts no other. It still starts at once on an idle
 * core; on busy ones its work gathers into batches. False, with no change, if the program has
 * chosen a policy of its own. The second undoes it. */
bool thread_wake_gently(void);
void thread_wake_promptly(void);

#endif
