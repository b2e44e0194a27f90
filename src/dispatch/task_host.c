/*
 * Holds a process's task groups and spare fibers, and ends the tasks when the process closes. Safe
 * on any thread: the host's lock guards the spare fibers.
 */
#include "dispatch/task_host.h"

#include "core/container.h"
#include "core/error.h"
#include "core/limits.h"
#include "dispatch/control.h"

/* Twice a server's default prefetch. Fibers beyond this are freed after a burst. */
enum { SPARE_FIBERS = 64 };

struct task_host {
    struct attachment attachment;
    struct handle handle;
    warren_process *process;
    struct task_group finite;
    struct task_group endless;
    pthread_mutex_t lock;
    SLIST_HEAD(, fiber) spares;
    unsigned spare_count;
};

/* This count is global because the kernel's limit on memory mappings is, and malloc needs some of
 * those mappings too. */
static atomic_uint fibers_in_use;

static void take_close_step(struct handle *handle, enum close_step step, instant deadline) {
    struct task_host *host = CONTAINER_OF(handle, struct task_host, handle);
    if (step == CLOSE_STOP) {
        task_group_cancel(&host->endless);
    } else if (step == CLOSE_DRAIN) {
        task_group_drain(&host->endless, host->process, deadline);
        /* Other handles may still be draining, and their handlers may start tasks. */
        if (!control_await_group(host->process, &host->finite.unfinished, deadline))
            task_group_drain(&host->finite, host->process, deadline);
    } else if (step == CLOSE_FLUSH) {
        task_group_drain(&host->finite, host->process, deadline - task_group_grace(host->process));
    }
}

static void destroy(struct attachment *attachment) {
    struct task_host *host = CONTAINER_OF(attachment, struct task_host, attachment);
    for (struct fiber *fiber = NULL; (fiber = SLIST_FIRST(&host->spares));) {
        SLIST_REMOVE_HEAD(&host->spares, link);
        fiber_free(fiber);
    }
    task_group_destroy(&host->finite);
    task_group_destroy(&host->endless);
    pthread_mutex_destroy(&host->lock);
    free(host);
}

static struct attachment *make(void *process, warren_error *error) {
    struct task_host *host = allocate(sizeof *host, error);
    if (!host)
        return NULL;
    *host = (struct task_host){
        .attachment.destroy = destroy,
        .handle.close = take_close_step,
        .process = process,
    };
    task_group_init(&host->finite);
    task_group_init(&host->endless);
    pthread_mutex_init(&host->lock, NULL);
    if (process_join(process, &host->handle, error))
        return &host->attachment;
    destroy(&host->attachment);
    return NULL;
}

struct task_host *task_host_of(warren_process *process, warren_error *error) {
    struct attachment *attachment = attachment_get(&process->attachments[PROCESS_TASKS],
                                                   &process->attachment_lock, make, process, error);
    return attachment ? CONTAINER_OF(attachment, struct task_host, attachment) : NULL;
}

struct task_group *task_host_group(struct task_host *host, bool is_endless) {
    return is_endless ? &host->endless : &host->finite;
}

static struct fiber *take_spare(struct task_host *host, size_t stack_size) {
    pthread_mutex_lock(&host->lock);
    struct fiber *spare = SLIST_FIRST(&host->spares);
    while (spare && spare->inside.stack_size != stack_size)
        spare = SLIST_NEXT(spare, link);
    if (spare) {
        SLIST_REMOVE(&host->spares, spare, fiber, link);
        host->spare_count--;
    }
    pthread_mutex_unlock(&host->lock);
    return spare;
}

struct fiber *task_host_acquire_fiber(struct task_host *host, size_t stack_size,
                                      warren_error *error) {
    struct fiber *fiber = NULL;
    if (++fibers_in_use > LIMIT_TASKS)
        error_set(error, WARREN_FULL, "%d tasks are under way, which is the limit", LIMIT_TASKS);
    else if (!(fiber = take_spare(host, stack_size)))
        fiber = fiber_new(stack_size, error);
    if (!fiber)
        fibers_in_use--;
    return fiber;
}

void task_host_release_fiber(struct task_host *host, struct fiber *fiber) {
    pthread_mutex_lock(&host->lock);
    const bool is_kept = host->spare_count < SPARE_FIBERS;
    if (is_kept) {
        SLIST_INSERT_HEAD(&host->spares, fiber, link);
        host->spare_count++;
    }
    pthread_mutex_unlock(&host->lock);
    if (!is_kept)
        fiber_free(fiber);
    fibers_in_use--;
}
