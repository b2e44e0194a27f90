/* Retries and dead letters. No state. */
#include "endpoints/receive/retry.h"

#include "core/error.h"
#include "core/headers.h"
#include "core/limits.h"
#include "endpoints/receive/dead_letter_id.h"
#include "endpoints/receive/digest.h"
#include "endpoints/receive/listener.h"
#include "endpoints/receive/message_copy.h"
#include "exchange/names.h"

#include <limits.h>

enum {
    DEFAULT_ATTEMPTS = 4,
    DEFAULT_CRASHES = 3,
    PRIVATE_LINGER_MS = 10000, /* How long a private queue's retries outlast their delay. */
    LONG_DELAY_MS = 60 * 60 * 1000,
};

static const struct backoff default_delays = {.min_ms = 1000, .max_ms = 300000};

bool retry_policy_init(struct retry_policy *policy, const warren_node *node, const char *name,
                       const warren_retry_options *options, warren_error *error) {
    static const warren_retry_options defaults;
    options = options ? options : &defaults;
    *policy = (struct retry_policy){
        .attempts = options->attempts ? options->attempts : DEFAULT_ATTEMPTS,
        .delays = backoff_with_defaults((struct backoff){options->delay_ms, options->max_delay_ms},
                                        default_delays),
        .crashes = options->crashes ? options->crashes : DEFAULT_CRASHES,
    };
    if (policy->crashes > LIMIT_CRASHES)
        return error_set(error, WARREN_INVALID, "crashes is %u; the most is %d", policy->crashes,
                         LIMIT_CRASHES);
    if (options->delay_ms > policy->delays.max_ms)
        return error_set(error, WARREN_INVALID, "max_delay_ms is %u, less than delay_ms, %u",
                         policy->delays.max_ms, options->delay_ms);
    if (policy->delays.max_ms > INT32_MAX)
        return error_set(error, WARREN_INVALID, "a retry can wait for 24 days at most");
    name = options->dead_letters ? options->dead_letters : name;
    return options_known(options, error) &&
           (!name || (name_check(name, "name of the dead letters", error) &&
                      name_format(policy->dead_queue, "name of the dead letters", error,
                                  NAME_OF_DEAD_QUEUE, node->settings.space, name)));
}

unsigned attempts_before(const warren_message *message) {
    int64_t attempts = 0;
    if (!warren_message_header_integer(message, HEADER_ATTEMPTS, &attempts) || attempts < 0)
        return 0;
    return attempts < INT_MAX ? (unsigned)attempts : INT_MAX;
}

bool is_retry_or_replay(const warren_message *message) {
    return field_find(message->headers, HEADER_ATTEMPTS) != NULL;
}

static bool name_retry_queue(char name[NAME_SIZE], const char *space, bool is_long,
                             unsigned delay_ms, const char *queue) {
    return name_format(name, "queue name", NULL,
                       is_long ? NAME_OF_LONG_RETRY_QUEUE : NAME_OF_RETRY_QUEUE, space, delay_ms,
                       queue);
}

/* A queue in which each message expires after the delay, and is then sent to the consumer's. A
 * named queue gets a quorum queue, which forwards with a confirm. A private queue gets a classic
 * one, which can expire. Each distinct delay makes a queue of its own, so there must be few.
 *
 * retry_consumer.c returns a retry three times an hour, and RabbitMQ 4 would forward it early on
 * the 20th. So a long delay's queue lifts that limit, under a name that the first release does not
 * declare. */
bool retry_describe_queue(struct command *declaration, const warren_listener *listener,
                          unsigned delay_ms) {
    const struct consumer *consumer = &listener->consumer;
    const char *space = listener->node->settings.space;
    const bool is_long = delay_ms > LONG_DELAY_MS && !consumer->deletes_queue;
    char digest[DIGEST_TEXT_SIZE];
    *declaration = (struct command){.kind = COMMAND_DECLARE_QUEUE, .durable = true};
    if (!name_retry_queue(declaration->queue, space, is_long, delay_ms, consumer->queue) &&
        !(digest_text(digest, consumer->queue, NULL) &&
          name_retry_queue(declaration->queue, space, is_long, delay_ms, digest)))
        return false;
    json_t *kind = consumer->deletes_queue
                       ? json_pack("{s:s, s:I}", "x-queue-type", "classic", "x-expires",
                                   (json_int_t)delay_ms + PRIVATE_LINGER_MS)
                       : json_pack("{s:s, s:s, s:s}", "x-queue-type", "quorum", "x-overflow",
                                   "reject-publish", "x-dead-letter-strategy", "at-least-once");
    declaration->arguments =
        json_pack("{s:I, s:s, s:s}", "x-message-ttl", (json_int_t)delay_ms,
                  "x-dead-letter-exchange", "", "x-dead-letter-routing-key", consumer->queue);
    return json_object_update_new(declaration->arguments, kind) == 0 &&
           (!is_long || json_object_set_new(declaration->arguments, "x-delivery-limit",
                                            json_integer(INT32_MAX)) == 0);
}

static warren_message *make_retry(const struct delivery *delivery, unsigned attempts,
                                  const char *reason, struct command *declaration) {
    warren_listener *listener = delivery->listener;
    const unsigned delay_ms = backoff_pause_ms(listener->retry.delays, attempts - 1);
    log_write(&listener->node->log, WARREN_LOG_INFO, &delivery->conversation,
              "attempt %u at a message for \"%s\" failed: %s; the next is in %u ms", attempts,
              delivery->route.key, reason, delay_ms);
    if (!retry_describe_queue(declaration, listener, delay_ms))
        return message_faulty(WARREN_NO_RESOURCE, "out of memory");
    warren_message *copy = copy_for_queue(delivery->arrived, delivery->route);
    warren_message_set_header_integer(copy, HEADER_ATTEMPTS, attempts);
    warren_message_set_header_integer(copy, HEADER_RETRY_AT, clock_epoch_ms() + delay_ms);
    queue_keepalives_add(listener, declaration, delay_ms);
    return copy;
}

static warren_message *make_dead_letter(const struct delivery *delivery, unsigned attempts,
                                        const char *reason, struct command *declaration) {
    warren_listener *listener = delivery->listener;
    *declaration = (struct command){.kind = COMMAND_DECLARE_QUEUE, .durable = true};
    memcpy(declaration->queue, listener->retry.dead_queue, NAME_SIZE);
    log_write(&listener->node->log, WARREN_LOG_WARNING, &delivery->conversation,
              "rejected a message for \"%s\" on attempt %u: %s%s%s", delivery->route.key, attempts,
              reason, declaration->queue[0] ? "; it goes to " : "", declaration->queue);
    if (!declaration->queue[0])
        return NULL;
    queue_keepalives_add(listener, declaration, 0);
    warren_message *copy = copy_for_queue(delivery->arrived, delivery->route);
    warren_message_set_header_integer(copy, HEADER_ATTEMPTS, attempts);
    warren_message_set_header(copy, HEADER_DEAD_REASON, reason);
    /* A replay to a retained queue would reach all of its readers. */
    if (!consumer_reads_stream(&listener->consumer))
        warren_message_set_header(copy, HEADER_DEAD_QUEUE, listener->consumer.queue);
    warren_message_set_header_integer(copy, HEADER_DEAD_SERIAL, dead_letter_next_serial());
    if (warren_message_set_header_integer(copy, HEADER_DEAD_AT, clock_epoch_ms()))
        copy->persistent = true;
    return copy;
}

/* An older RabbitMQ accepts a quorum queue's x-message-ttl and ignores it, so a retry would wait
 * there for ever. */
static bool broker_returns_retries(const warren_listener *listener) {
    return listener->consumer.deletes_queue ||
           !rabbitmq_is_unsupported(&listener->node->connection.broker);
}

static warren_message *refuse_retry(const struct delivery *delivery, unsigned attempts,
                                    const char *reason, struct command *declaration) {
    char explained[WARREN_ERROR_MESSAGE_SIZE];
    text_format(explained, sizeof explained,
                "not retried, because that needs RabbitMQ %d.%d and the broker is %s: %s",
                OLDEST_RABBITMQ_MAJOR, OLDEST_RABBITMQ_MINOR,
                delivery->listener->node->connection.broker.text, reason);
    return make_dead_letter(delivery, attempts, explained, declaration);
}

bool retry_prepare_overflow(warren_listener *listener, struct command *declaration) {
    const unsigned delay_ms = default_delays.min_ms;
    if (!broker_returns_retries(listener) || !retry_describe_queue(declaration, listener, delay_ms))
        return false;
    queue_keepalives_add(listener, declaration, delay_ms);
    return true;
}

warren_message *retry_make_copy(const struct delivery *delivery, struct command *declaration) {
    const warren_listener *listener = delivery->listener;
    const unsigned attempts = attempts_before(delivery->arrived) + 1;
    const char *reason = delivery->reason ? delivery->reason : "no reason was given";
    /* A copy in a retained queue would reach all of its readers. */
    const bool is_dead =
        delivery->verdict == VERDICT_REJECT || attempts >= listener->retry.attempts ||
        consumer_reads_stream(&listener->consumer) || !has_room_for_retry(delivery->arrived);
    if (is_dead)
        return make_dead_letter(delivery, attempts, reason, declaration);
    return broker_returns_retries(listener) ? make_retry(delivery, attempts, reason, declaration)
                                            : refuse_retry(delivery, attempts, reason, declaration);
}
