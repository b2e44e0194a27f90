/* The steps that conformance tests are made of. Each puts the test's space before a name, and uses
 * channel 1 unless it is told another. */
#ifndef SUPPORT_PROBE_STEPS_H
#define SUPPORT_PROBE_STEPS_H

#include "support/probe.h"

/* Valid for the next few calls. The empty name and those that start with "amq." stay as they are.
 */
const char *spaced(const char *name);

/* `queue` and `exchange` may be NULL. */
struct command command_on(enum command_kind kind, const char *queue, const char *exchange);
struct command keyed_command(enum command_kind kind, const char *queue, const char *exchange,
                             const char *key);
struct command exchange_command(const char *exchange, const char *type);
struct command passive_command(const char *queue);

/* These take `arguments`, which may be NULL. The first is exclusive, the second durable. */
struct command private_queue(const char *queue, json_t *arguments);
struct command shared_queue(const char *queue, json_t *arguments);

/* Parses JSON that has ' for each ". Returns NULL for NULL. */
json_t *quoted_json(const char *text);

/* Adds arguments, written for quoted_json. */
struct command with_arguments(struct command command, const char *arguments);

/* `kind` is COMMAND_BIND_EXCHANGE or COMMAND_UNBIND_EXCHANGE. */
struct command exchange_link(enum command_kind kind, const char *source, const char *destination,
                             const char *key);

/* Declares a private queue and binds it. */
void declare_bound(struct probe *probe, const char *queue, const char *exchange, const char *key);

void start_consuming(struct probe *probe, channel_number channel, const char *queue,
                     uint16_t prefetch);

/* RabbitMQ may count before it has taken in what was just published. */
struct answer counts_of(struct probe *probe, const char *queue);

/* Sends each letter as a message. */
void send_letters(struct probe *probe, const char *queue, const char *letters);

/* Sends one letter. `headers` is an object for quoted_json, or NULL. */
void send_with_headers(struct probe *probe, const char *exchange, const char *key,
                       const char *letter, const char *headers);

/* Takes a delivery for each letter, and returns the last. */
const struct happening *expect_letters(struct probe *probe, channel_number channel,
                                       const char *letters);

/* Consumes a queue on channel 3, and finds just these letters in it. */
void expect_contents(struct probe *probe, const char *queue, const char *letters);

#endif
