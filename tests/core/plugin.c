/* The plugin that unloader.c loads. Each function leaves behind a thread that will run Warren's
 * code again after `block`, which is the program's own function, has returned. */
#include <semaphore.h>
#include <stdlib.h>
#include <warren/warren.h>

WARREN_BEGIN_API
void use_on_this_thread(void);
void leave_a_stuck_handler(warren_work_callback *block, sem_t *is_blocked);
WARREN_END_API

/* The thread's cache of blocks is freed when the thread ends. */
void use_on_this_thread(void) {
    warren_message_release(warren_message_from_text("hello"));
}

void leave_a_stuck_handler(warren_work_callback *block, sem_t *is_blocked) {
    const warren_node_options options = {.close_timeout_ms = 1, .log_level = WARREN_LOG_NONE};
    warren_node *node = warren_node_open("mem://plugin", &options, NULL);
    if (!warren_process_post(warren_basic(node), block, NULL, NULL))
        abort();
    sem_wait(is_blocked);
    warren_node_close(node);
}
