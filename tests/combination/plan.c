/* Draws the plan of a run, and makes what the sender and the workers must agree on. */
#include "combination/plan.h"

#include "core/text.h"
#include "exchange/queue.h"
#include "support/rig.h"

#include <stdlib.h>
#include <string.h>

struct plan plan;

static enum action draw_action(uint64_t *generator) {
    switch (test_random(generator, 12)) {
    case 0:
        return has(RETRY) ? DO_RETRY_ONCE : DO_ACK;
    case 1:
        return has(RETRY) ? DO_RETRY_ALWAYS : DO_ACK;
    case 2:
    case 3:
        return has(REJECT) ? DO_REJECT : DO_ACK;
    case 4:
    case 5:
        return has(REQUEUE) ? DO_REQUEUE_ONCE : DO_ACK;
    default:
        return DO_ACK;
    }
}

static enum timing draw_timing(uint64_t *generator) {
    const uint32_t choice = test_random(generator, 5);
    if (choice == 0 && has(BLOCK))
        return AFTER_BLOCKING;
    return choice <= 1 && has(DEFER) ? AFTER_DEFERRING : AT_ONCE;
}

static void draw_crash(uint64_t *generator, enum action action) {
    struct planned_message *message = &plan.messages[1 + test_random(generator, LAST_IN_ROUNDS)];
    message->action = action;
    if (message->timing == AFTER_DEFERRING)
        message->timing = AT_ONCE;
}

/* Near each other, so that the second often arrives while the first is being handled. */
static void draw_twins(uint64_t *generator) {
    for (int first = 1; first + 3 <= LAST_IN_ROUNDS; first += 4) {
        const int second = first + 1 + (int)test_random(generator, 3);
        if (plan.messages[first].action == DO_ACK && plan.messages[second].action == DO_ACK) {
            plan.messages[first].twin = second;
            plan.messages[second].twin = first;
        }
    }
}

void plan_draw(unsigned seed, int transport) {
    uint64_t generator = settings_generator(seed, "plan");
    plan = (struct plan){.settings = settings_draw(seed), .transport = transport};
    plan.prefetch = 1U << test_random(&generator, 4);
    plan.max_held = 4U << test_random(&generator, 3);
    plan.crashes = is_kind(SERVER) ? SERVER_CRASHES : 2;
    plan.has_key = test_random(&generator, 4) > 0;
    for (int number = 1; number <= LAST_IN_ROUNDS; number++) {
        plan.messages[number].action = draw_action(&generator);
        plan.messages[number].timing = draw_timing(&generator);
    }
    if (has(CRASH)) {
        draw_crash(&generator, DO_CRASH_ONCE);
        draw_crash(&generator, DO_CRASH_ALWAYS);
    }
    if (has(DEDUP))
        draw_twins(&generator);
    plan.max_bodies = 1 + test_random(&generator, 5);
}

bool plan_has_gaps(void) {
    return has(CRASH) || has(LATE_CUT) || has(CLOSE) || has(JOIN);
}

static void write_body(char body[BODY_SIZE], int number) {
    memset(body, number, BODY_SIZE);
    text_format(body, BODY_SIZE, "%d", number);
}

warren_message *plan_message(int number) {
    char body[BODY_SIZE];
    write_body(body, number);
    warren_message *message = warren_message_from_bytes(body, sizeof body, NULL);
    if (has(DEDUP)) {
        const int twin = plan.messages[number].twin;
        char id[sizeof "id-1234"];
        text_format(id, sizeof id, "id-%d", twin && twin < number ? twin : number);
        warren_message_set_id(message, id);
    }
    return message;
}

int plan_number_of(const warren_message *message) {
    const int number = (int)strtol(warren_message_data(message), NULL, 10);
    char body[BODY_SIZE];
    write_body(body, number);
    ck_assert_msg(number >= 1 && number <= LAST_MESSAGE &&
                      warren_message_size(message) == BODY_SIZE &&
                      memcmp(warren_message_data(message), body, BODY_SIZE) == 0,
                  "damaged: a body of %zu bytes that was never sent", warren_message_size(message));
    return number;
}

/* Faults that follow one another within milliseconds can each come before a copy is confirmed. */
static int low_delivery_limit(void) {
    if (has(CUT) || has(LATE_CUT))
        return 10;
    return has(CRASH) ? 3 : 1;
}

warren_queue *plan_queue(warren_node *node) {
    warren_error error = {0};
    warren_queue *queue =
        warren_queue_open(node, is_kind(SERVER) ? WARREN_SERVICE_QUEUE : WARREN_PLAIN_QUEUE,
                          QUEUE_NAME, &(warren_queue_options){.quorum = has(QUORUM)}, &error);
    assert_ok(queue, &error);
    /* This acts as a policy would, and needs no administrator. */
    if (has(LOW_LIMIT))
        json_object_set_new(queue->declaration.arguments, "x-delivery-limit",
                            json_integer(low_delivery_limit()));
    return queue;
}

bool plan_queue_is_quorum(void) {
    return has(QUORUM) || test_defaults_to_quorum(plan.transport);
}

warren_process *plan_process(warren_node *node, const char *name) {
    static const warren_signing_key keys[] = {{"test", "a secret of at least thirty-two bytes"},
                                              {0}};
    warren_error error = {0};
    warren_process *process = rig_idle_process(node, name);
    if (has(SIGNED))
        assert_ok(warren_sign_with(process, keys, NULL, &error), &error);
    return process;
}
