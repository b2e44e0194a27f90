/*
 * Decides which thread is a process's control thread, the one that runs its callbacks. That thread
 * is said to drive the process, and only one does so at a time. Safe on any thread.
 */
#ifndef DISPATCH_CONTROL_H
#define DISPATCH_CONTROL_H

#include "dispatch/process.h"

void control_init(struct control *control);
void control_destroy(struct control *control);

/* Gives the process a thread of its own, unless it has one. */
bool control_ensure_thread(warren_process *process, warren_error *error);

/* From now on, only warren_process_run may drive the process. Fails if the process already has its
 * own thread or a poll descriptor. */
bool control_reserve_for_run(warren_process *process, warren_error *error);

/* Returns the process whose callback the calling thread is running, or NULL. */
warren_process *control_current(void);

/* Whether any thread is driving the process at this moment. */
bool control_is_driven(warren_process *process);

/*
 * Waits for a closed wait group whose work is done by callbacks of `process`. If no thread drives
 * the process, the caller runs those callbacks itself. On the control thread the work cannot
 * progress, so this returns at once. Returns true if the group is empty.
 */
bool control_await_group(warren_process *process, struct wait_group *group, instant deadline);

/* Lets the work already posted run, and refuses later work. Waits for it until `deadline`, unless
 * called on the control thread. */
void control_quit(warren_process *process, instant deadline);

#endif
