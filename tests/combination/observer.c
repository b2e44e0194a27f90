/* Finds what a run has left at the broker. */
#include "combination/observer.h"

#include "combination/history.h"
#include "combination/invariants.h"
#include "combination/messages.h"
#include "combination/plan.h"
#include "combination/topology.h"
#include "core/clock.h"
#include "core/compression.h"
#include "core/text.h"
#include "support/faults.h"
#include "support/shortcuts.h"
#include "transport/memory/fault_injector.h"
#include "transport/pack.h"

#include <string.h>

static warren_node *node;
static warren_queue *queue, *dead_letters, *broker_dead_letters;

void observer_open(void) {
    warren_error error = {0};
    node = rig_node(plan.transport, NULL);
    queue = topology_queue(node);
    dead_letters = warren_queue_open(node, WARREN_DEAD_QUEUE, QUEUE_NAME, NULL, &error);
    assert_ok(warren_queue_declare(queue, &error), &error);
    assert_ok(warren_queue_declare(dead_letters, &error), &error);
    if (has(EXPIRY) || has(PRIORITY))
        topology_bind(node, queue); /* Some messages come before any worker. */
    broker_dead_letters =
        warren_queue_open(node, WARREN_DEAD_QUEUE, BROKER_DEAD_LETTERS, NULL, &error);
    if (plan_has_dead_letter_exchange())
        assert_ok(warren_queue_declare(broker_dead_letters, &error), &error);
}

void observer_break_topology(void) {
    topology_delete_fragile(node);
}

/* The name of a queue that faults_list_queues found, without SPACE and its dot. */
static const char *short_name(const json_t *names, size_t index) {
    return json_string_value(json_array_get(names, index)) + strlen(test_space()) + 1;
}

static void delete_queues(const char *prefix) {
    warren_error error = {0};
    json_t *names = faults_list_queues(plan.transport, node, prefix);
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        warren_queue *found = warren_queue_open(node, WARREN_FOREIGN_QUEUE, name, NULL, &error);
        assert_ok(warren_queue_delete(found, NULL, &error), &error);
    }
    json_decref(names);
}

void observer_close(void) {
    warren_error error = {0};
    delete_queues("retry.");
    delete_queues("delay.");
    assert_ok(warren_queue_delete(queue, NULL, &error), &error);
    assert_ok(warren_queue_delete(dead_letters, NULL, &error), &error);
    assert_ok(warren_queue_delete(broker_dead_letters, NULL, &error), &error);
    topology_delete_exchanges(node);
    warren_node_close(node);
}

static bool note_letter(const warren_dead_letter *letter, void *state) {
    struct history_event event = {DEAD_LETTER, .number = messages_check(letter->message, true),
                                  .attempt = letter->attempts};
    text_format(event.text, sizeof event.text, "%s", letter->reason);
    history_add(event);
    return true;
}

/* The broker dead-letters a pack whole. */
static bool note_brokers_letter(const warren_dead_letter *letter, void *state) {
    warren_message *whole = letter->message;
    struct history_event event = {BROKER_DEAD_LETTER};
    text_format(event.text, sizeof event.text, "%s", letter->reason);
    const char *fault = NULL;
    const size_t count = is_pack(whole) ? pack_count(whole, &fault) : 1;
    warren_message *parts[PACK_PARTS];
    ck_assert_msg(count > 0 && count <= PACK_PARTS, "damaged: a pack of %zu parts", count);
    if (is_pack(whole))
        ck_assert(pack_read(whole, PACK_FIRST_PART, count, parts));
    else
        parts[0] = warren_message_ref(whole);
    for (size_t i = 0; i < count; i++) {
        warren_error error = {0};
        assert_ok(message_inflate(&parts[i], BODY_SIZE, &error), &error);
        event.number = messages_check(parts[i], true);
        history_add(event);
        warren_message_release(parts[i]);
    }
    return true;
}

static void take_letters(warren_queue *letters, const char *name,
                         warren_dead_letter_options options) {
    warren_error error = {0};
    if (stats_of(letters).messages)
        assert_ok(warren_dead_letters_purge(node, name, &options, NULL, &error), &error);
}

void observer_take_dead_letters(void) {
    take_letters(dead_letters, QUEUE_NAME, (warren_dead_letter_options){.filter = note_letter});
    if (plan_has_dead_letter_exchange())
        take_letters(broker_dead_letters, warren_queue_name(broker_dead_letters),
                     (warren_dead_letter_options){.filter = note_brokers_letter, .foreign = true});
}

bool observer_sees_no_messages(void) {
    if (plan.transport == ON_MEMORY)
        return mem_count_messages(test_url(ON_MEMORY) + strlen("mem://")) == 0;
    json_t *names = faults_list_queues(plan.transport, node, "retry.");
    long count = 0;
    for (size_t i = 0; i < json_array_size(names); i++)
        count += rig_queue_length(node, short_name(names, i));
    json_decref(names);
    return count == 0 && stats_of(queue).messages == 0;
}

static bool is_lasting(const char *name) {
    return strcmp(name, is_kind(SERVER) ? "rpc." QUEUE_NAME : "q." QUEUE_NAME) == 0 ||
           strcmp(name, "dead." QUEUE_NAME) == 0 ||
           strcmp(name, "dead." BROKER_DEAD_LETTERS) == 0 ||
           (has(DELAYED) && text_starts_with(name, "delay.")) || text_starts_with(name, "retry.");
}

/* RabbitMQ may run a declaration from a connection that was cut after the new one has deleted that
 * mark. Only a redelivery is marked, so this takes a fault before the cut. It is too rare to happen
 * twice in a run. */
static bool may_declare_mark_late(void) {
    const int cuts = history_count(WAS_CUT, ANY, ANY);
    return plan.transport == ON_RABBITMQ && cuts &&
           (cuts > 1 || has(CLOSE) || has(PAUSE) || has(CRASH));
}

/* A death abandons two marks at most: its worker's and its message's. The successor deletes them,
 * unless a further fault or worker, or the dead-letter exchange, takes the redeliveries from it.
 * Then they stay and expire. */
static int marks_that_may_stay(void) {
    const bool is_disturbed = has(CUT) || has(LATE_CUT) || has(PAUSE) || has(CLOSE) || has(JOIN) ||
                              plan_has_dead_letter_exchange();
    return (is_disturbed ? 2 * history_count(CRASHED, ANY, ANY) : 0) + may_declare_mark_late();
}

/* Stores the name of one that should be gone. */
static bool find_temporary_queue(char found[WARREN_NAME_MAX]) {
    json_t *names = faults_list_queues(plan.transport, node, "");
    int marks = 0;
    found[0] = '\0';
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = short_name(names, i);
        if (text_starts_with(name, "crash.") ? ++marks > marks_that_may_stay() : !is_lasting(name))
            text_format(found, WARREN_NAME_MAX, "%s", name);
    }
    json_decref(names);
    return found[0];
}

void observer_expect_nothing_temporary(void) {
    char name[WARREN_NAME_MAX];
    const instant give_up = clock_after_ms(STALL_MS);
    while (stats_of(queue).consumers)
        if (!test_pause_before(give_up))
            history_fail(ANY, "left behind: a consumer");
    while (find_temporary_queue(name))
        if (!test_pause_before(give_up))
            history_fail(ANY, "left behind: the queue %s", name);
}

/* A queue's length counts packs, so an empty message marks the end. */
void observer_take_queued(void) {
    warren_error error = {0};
    warren_process *process = rig_process(node, "observer");
    warren_publisher *publisher =
        warren_publisher_open(process, NULL, &(warren_publisher_options){.queue = queue}, &error);
    warren_publish(publisher, NULL, NULL, NULL, &error);
    assert_ok(warren_publisher_flush(publisher, &error), &error);
    /* Else it would move redeliveries behind that mark. */
    const warren_subscriber_options in_place = {.queue = queue,
                                                .dispatch.delivery_limit = INT32_MAX};
    warren_subscriber *subscriber = warren_subscriber_open(process, NULL, NULL, &in_place, &error);
    for (bool is_end = false; !is_end;) {
        warren_delivery *delivery = warren_pull(subscriber, PATIENCE_MS, &error);
        assert_ok(delivery, &error);
        const warren_message *message = warren_delivery_message(delivery);
        is_end = warren_message_size(message) == 0;
        if (!is_end)
            history_add(
                (struct history_event){STILL_QUEUED, .number = messages_check(message, true)});
        warren_ack(delivery);
    }
    warren_process_close(process);
}
