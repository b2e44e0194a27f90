/* A task host holds a process's task groups and spare fibers. Safe on any thread. */
#ifndef DISPATCH_TASK_HOST_H
#define DISPATCH_TASK_HOST_H

#include "dispatch/fiber.h"
#include "dispatch/task_group.h"

struct task_host;

/* Returns the process's task host, which is created on first use and freed with the process. Fails
 * if the process is too far into its close to create one. */
struct task_host *task_host_of(warren_process *process, warren_error *error);

struct task_group *task_host_group(struct task_host *host, bool is_endless);

/* Returns a spare fiber of that size, or a new one. Fails with WARREN_FULL if LIMIT_TASKS fibers
 * are in use. */
struct fiber *task_host_acquire_fiber(struct task_host *host, size_t stack_size,
                                      warren_error *error);
void task_host_release_fiber(struct task_host *host, struct fiber *fiber);

#endif
