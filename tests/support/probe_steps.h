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
struct command binding_command(enum command_kind kind, const char *queue, const char *exchange,
                               const char *key);
struct command exchange_command(const char *exchange, enum exchange_type type);
struct command passive_command(const char *queue);

/* These take `arguments`, which may be NULL. The first is exclusive, the second durable. */
struct command private_queue(const char *queue, json_t *arguments);
struct command shared_queue(const char *queue, json_t *arguments);

/* Declares a private queue and binds it. */
void declare_bound(struct probe *probe, const char *queue, const char *exchange, const char *key);

void start_consuming(struct probe *probe, channel_number channel, const char *queue,
                     uint16_t prefetch);

/* RabbitMQ may count before it has taken in what was just published. */
struct answer counts_of(struct probe *probe, const char *queue);

/* Sends each letter as a message. */
void send_letters(struct probe *probe, const char *queue, const char *letters);

/* Takes a delivery for each letter, and returns the last. */
const struct happening *expect_letters(struct probe *probe, channel_number channel,
                                       const char *letters);

/* Consumes a queue on channel 3, and finds just these letters in it. */
void expect_contents(struct probe *probe, const char *queue, const char *letters);

#endif
