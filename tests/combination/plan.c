/* Draws the plan of a run, and makes what the sender and the workers must agree on. */
#include "combination/plan.h"

#include "support/rig.h"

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

/* Neighbours mostly agree, so that they can still share a pack. */
static void draw_properties(uint64_t *generator) {
    static const int priorities[] = {0, LOW_PRIORITY, HIGH_PRIORITY};
    int priority = 0;
    for (int number = 1; number <= LAST_MESSAGE; number++) {
        struct planned_message *message = &plan.messages[number];
        if (has(PRIORITY) && test_random(generator, 3) == 0)
            priority = priorities[test_random(generator, 3)];
        message->priority = priority;
        message->is_one_way =
            has(ONE_WAY) && number <= LAST_IN_ROUNDS && test_random(generator, 3) == 0;
        /* A transactional server would retry it, after seconds. */
        if (has(TRANSACTIONAL) &&
            (message->action == DO_RETRY_ONCE || message->action == DO_RETRY_ALWAYS))
            message->is_one_way = false;
        /* The caller of a request that expires would wait for its timeout. */
        const bool can_expire =
            number <= LAST_IN_ROUNDS && (!is_kind(SERVER) || message->is_one_way);
        if (has(EXPIRY))
            message->expiration_ms = can_expire && test_random(generator, 6) == 0
                                         ? SHORT_EXPIRATION_MS
                                         : LONG_EXPIRATION_MS;
    }
    plan.messages[STALE_MESSAGE].expiration_ms = SHORT_EXPIRATION_MS;
    plan.messages[STALE_MESSAGE].is_one_way = is_kind(SERVER);
}

static void draw_delays(uint64_t *generator) {
    for (int number = FIRST_DELAYED; number < STALE_MESSAGE; number++) {
        plan.messages[number].action = draw_action(generator);
        plan.messages[number].timing = draw_timing(generator);
        plan.messages[number].delay_ms = 1 + test_random(generator, MOST_DELAY_MS);
    }
}

void plan_draw(unsigned seed, int transport) {
    uint64_t generator = settings_generator(seed, "plan");
    plan = (struct plan){.settings = settings_draw(seed), .transport = transport};
    plan.prefetch = MOST_PREFETCH >> (3 - test_random(&generator, 4));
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
    if (has(DEDUP) || has(TRANSACTIONAL))
        draw_twins(&generator);
    plan.max_bodies = 1 + test_random(&generator, 5);
    draw_properties(&generator);
    if (has(DELAYED))
        draw_delays(&generator);
    plan.max_burst = 1 + test_random(&generator, 3);
    plan.batch_size = has(BATCH) ? 1 + test_random(&generator, plan.prefetch) : 1;
}

bool plan_shares_messages(void) {
    return has(CRASH) || has(LATE_CUT) || has(CLOSE) || has(JOIN);
}

bool plan_has_gaps(void) {
    return plan_shares_messages() || has(PRIORITY) || has(EXPIRY) ||
           (has(BROKER_REJECTS) && has(LOW_LIMIT));
}

bool plan_has_dead_letter_exchange(void) {
    return has(EXPIRY) || has(BROKER_REJECTS);
}

bool plan_has_dialect(void) {
    return has(PLAIN) || has(CELERY) || has(NEST) || has(NAMEKO);
}

const char *plan_operation(int number) {
    static const char *const operations[] = {"work", "sweep", "polish"};
    return operations[has(CATCH_ALL) ? identity_of(number) % 3 : 0];
}

bool plan_queue_is_quorum(void) {
    return has(QUORUM) ||
           (test_defaults_to_quorum(plan.transport) && !has(PRIORITY) && !has(EXCLUSIVE));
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
