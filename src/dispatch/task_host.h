/* What a process keeps for its tasks: who they are, and spare stacks. Any thread. */
#ifndef DISPATCH_TASK_HOST_H
#define DISPATCH_TASK_HOST_H

#include "dispatch/fiber.h"
#include "dispatch/task_group.h"

struct task_host;

/* The process's one, which lasts as long as its memory. Fails if it is too late to make it. */
struct task_host *task_host_of(warren_process *process, warren_error *error);

struct task_group *task_host_group(struct task_host *host, bool is_endless);

/* A spare fiber of that size, or a new one. Fails with WARREN_FULL past LIMIT_TASKS. */
struct fiber *task_host_lend(struct task_host *host, size_t stack_size, warren_error *error);
void task_host_take_back(struct task_host *host, struct fiber *fiber);

#endif
