/*
 * Asks the broker about queues and exchanges. Main thread.
 *
 * AMQP cannot ask for a type, but a refused declaration names the first setting that differs. Each
 * such question has an invalid argument, so it cannot create what has just been deleted.
 */
#include "probe.h"

#include <stdlib.h>
#include <string.h>
#include <unistr.h>

enum { DECIMAL = 10, LONGEST_SAFE_NAME = 64 };

/* RabbitMQ 4.2 closes the connection instead of sending a long error that is not ASCII. */
static bool fits_an_error(const char *name) {
    const size_t size = strlen(name);
    return size <= LONGEST_SAFE_NAME || u8_mbsnlen((const uint8_t *)name, size) == size;
}

warren_error_kind probe_queue(warren_node *node, warren_queue_kind kind, const char *name) {
    if (!fits_an_error(name))
        return WARREN_TOO_LARGE;
    warren_error error = {0};
    warren_queue_stats stats;
    warren_queue *queue = warren_queue_open(node, kind, name, NULL, &error);
    warren_queue_get_stats(queue, &stats, &error);
    warren_queue_close(queue);
    return error.kind;
}

bool probe_declare_queue(warren_node *node, warren_queue_kind kind, const char *name,
                         const warren_queue_options *options, warren_error *error) {
    warren_queue *queue = warren_queue_open(node, kind, name, options, error);
    const bool is_declared = warren_queue_declare(queue, error);
    warren_queue_close(queue);
    return is_declared;
}

bool probe_is_stream(warren_node *node, warren_queue_kind kind, const char *name) {
    static const char value[] = "current is the value '";
    /* The broker compares this argument last. */
    json_t *arguments = json_pack("{ss}", "x-queue-leader-locator", "warren-type-probe");
    warren_queue_options question = {.create = true, .arguments = arguments};
    warren_error answer = {0};
    if (arguments && (kind != WARREN_FOREIGN_QUEUE || fits_an_error(name)))
        probe_declare_queue(node, kind, name, &question, &answer);
    /* Only a stream's size limit comes before the arguments that no other queue has. */
    const char *size = strstr(answer.message, value);
    if (size && strstr(answer.message, "arg 'x-max-length-bytes'")) {
        question.max_bytes = strtoull(size + strlen(value), NULL, DECIMAL);
        probe_declare_queue(node, kind, name, &question, &answer);
    }
    json_decref(arguments);
    return strstr(answer.message, "current is the value 'stream'") ||
           strstr(answer.message, "current is 'stream'") ||
           strstr(answer.message, "arg 'x-max-age'") || strstr(answer.message, "arg 'x-stream-");
}

/* The broker compares the type first. */
enum exchange_type probe_exchange_type(warren_node *node, const char *name) {
    json_t *arguments = json_pack("{si}", "alternate-exchange", 0);
    warren_error answer = {0};
    if (arguments && fits_an_error(name)) {
        const warren_exchange_options question = {.type = "direct", .arguments = arguments};
        warren_exchange *exchange = warren_exchange_define(node, name, &question, &answer);
        warren_exchange_declare(exchange, &answer);
        warren_exchange_close(exchange);
    }
    json_decref(arguments);
    if (!strstr(answer.message, "inequivalent arg"))
        return EXCHANGE_UNKNOWN;
    if (!strstr(answer.message, "inequivalent arg 'type'"))
        return EXCHANGE_DIRECT;
    return strstr(answer.message, "current is 'fanout'") ? EXCHANGE_FANOUT : EXCHANGE_OTHER;
}
