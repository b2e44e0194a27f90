/* Tries whether the workers' consumers still have their options. Main thread. */
#include "combination/consumer_checks.h"

#include "combination/history.h"
#include "combination/invariants.h"
#include "combination/producer.h"
#include "combination/topology.h"
#include "core/clock.h"
#include "support/shortcuts.h"

/* Taking turns with two workers, the standby would get every third message. */
enum { PASSED_OVER = 3 };

void check_exclusive(void) {
    warren_node *node = rig_node(plan.transport, NULL);
    warren_queue *queue = topology_queue(node);
    assert_eventually(stats_of(queue).consumers == 1);
    warren_error error = {0};
    if (warren_subscriber_open(rig_process(node, "intruder"), NULL, NULL,
                               &(warren_subscriber_options){.queue = queue}, &error))
        history_fail(ANY, "shared: a second consumer joined an exclusive one");
    ck_assert_msg(error.kind == WARREN_CONFLICT || error.kind == WARREN_DENIED, "%s",
                  error.message);
    warren_node_close(node);
}

static void await_handled(int number) {
    const instant give_up = clock_after_ms(STALL_MS);
    while (first_unaccounted_message())
        if (!test_pause_before(give_up))
            history_fail(number, "stuck: message %d waits, though all workers are idle", number);
}

/* A worker whose last acknowledgement is still on its way may have no room, so the standby may get
 * a message now and then. The pauses grow until that stops. */
void check_consumer_priority(void) {
    struct worker *standby = worker_open_standby();
    int passed_over = 0;
    unsigned pause_ms = 1;
    for (int number = FIRST_PROBE; passed_over < PASSED_OVER; number++) {
        if (number > LAST_MESSAGE)
            history_fail(ANY,
                         "priority: worker %d keeps getting messages that others have room for",
                         standby->id);
        warren_sleep(pause_ms, NULL);
        producer_send(number, number);
        await_handled(number);
        const bool went_to_standby = history_count(BEGAN, standby->id, number);
        passed_over = went_to_standby ? 0 : passed_over + 1;
        pause_ms *= went_to_standby ? 2 : 1;
    }
    worker_close(standby, false);
}
