/* The control thread of a process: who has the right to run its callbacks, and how that ends.
 * Any thread. */
#ifndef DISPATCH_CONTROL_H
#define DISPATCH_CONTROL_H

#include "dispatch/process.h"

void control_init(struct control *control);
void control_destroy(struct control *control);

/* Gives the process a thread of its own, unless it has one. */
bool control_ensure_thread(warren_process *process, warren_error *error);

/* From now on only warren_process_run may drive the process. Fails if it has another way already.
 */
bool control_reserve_for_run(warren_process *process, warren_error *error);

/* The process whose callback the calling thread is in, or NULL. */
warren_process *control_current(void);

/* Whether any thread has the right to run the process's callbacks just now. */
bool control_is_driven(warren_process *process);

/* Waits for a shut wait group behind which callbacks of `process` have work to do. If the process
 * has no thread, the caller runs them. On the control thread nothing can happen, so it returns at
 * once. True if the wait group is empty. */
bool control_await_group(warren_process *process, struct wait_group *group, instant deadline);

/* Has the work that was posted run, and nothing after it. Waits for that until `deadline`, unless
 * it is called on the control thread. */
void control_quit(warren_process *process, instant deadline);

#endif
