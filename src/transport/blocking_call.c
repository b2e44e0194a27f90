/* Calls that block, each on a thread of its own. One lock guards the calls and their waits. */
#include "transport/blocking_call.h"

#include "core/container.h"
#include "core/error.h"
#include "core/thread.h"

struct blocking_wait {
    struct blocking_call *call;
    struct loop *loop;
    blocking_call_done *done; /* NULL once it is cancelled. The loop's thread owns it. */
    void *owner;
    bool is_posted; /* It has moved from the call's list to the loop's post queue. */
    struct work work;
    LIST_ENTRY(blocking_wait) link;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, blocking_call) running = LIST_HEAD_INITIALIZER(running);

/* The parent's calls never end in a child. */
static void forget_calls(void) {
    LIST_INIT(&running);
    pthread_mutex_init(&lock, NULL);
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, forget_calls);
}

static void release(struct blocking_call *call) {
    if (refcount_drop(&call->refs))
        call->type->destroy(call);
}

static void deliver(struct work *work) {
    struct blocking_wait *wait = CONTAINER_OF(work, struct blocking_wait, work);
    if (wait->done)
        wait->done(wait->call, wait->owner);
    release(wait->call);
    free(wait);
}

static void *run(void *argument) {
    struct blocking_call *call = argument;
    call->type->run(call);
    pthread_mutex_lock(&lock);
    LIST_REMOVE(call, link);
    for (struct blocking_wait *wait = NULL; (wait = LIST_FIRST(&call->waits));) {
        LIST_REMOVE(wait, link);
        wait->is_posted = true;
        loop_post(wait->loop, &wait->work);
    }
    pthread_mutex_unlock(&lock);
    release(call);
    return NULL;
}

static struct blocking_call *find_running(const struct blocking_call *wanted) {
    struct blocking_call *call = NULL;
    LIST_FOREACH(call, &running, link) {
        if (call->type == wanted->type && call->type->is_same(call, wanted))
            break;
    }
    return call;
}

/* The thread gets the call's first reference. */
static bool start_thread(struct blocking_call *call, warren_error *error) {
    pthread_t thread;
    refcount_init(&call->refs, 1);
    LIST_INIT(&call->waits);
    if (!thread_start_without_signals(&thread, call->type->thread_name, run, call, error))
        return false;
    pthread_detach(thread);
    LIST_INSERT_HEAD(&running, call, link);
    return true;
}

struct blocking_wait *blocking_call_start(struct blocking_call *call, struct loop *loop,
                                          blocking_call_done *done, void *owner,
                                          warren_error *error) {
    struct blocking_wait *wait = allocate(sizeof *wait, error);
    if (!wait) {
        call->type->destroy(call);
        return NULL;
    }
    pthread_mutex_lock(&lock);
    struct blocking_call *joined = find_running(call);
    if (!joined && start_thread(call, error))
        joined = call;
    if (joined) {
        *wait = (struct blocking_wait){joined, loop, done, owner, .work.run = deliver};
        refcount_add(&joined->refs);
        LIST_INSERT_HEAD(&joined->waits, wait, link);
    }
    pthread_mutex_unlock(&lock);
    if (joined != call)
        call->type->destroy(call);
    if (joined)
        return wait;
    free(wait);
    return NULL;
}

void blocking_wait_cancel(struct blocking_wait *wait) {
    if (!wait)
        return;
    wait->done = NULL;
    pthread_mutex_lock(&lock);
    const bool is_posted = wait->is_posted;
    if (!is_posted)
        LIST_REMOVE(wait, link);
    pthread_mutex_unlock(&lock);
    if (!is_posted)
        deliver(&wait->work);
}
