/* The dialect "plain": bare request and reply, as in RabbitMQ's tutorial and in Spring AMQP. Bodies
 * pass untouched. Neither has a form for failures, so those keep Warren's. Safe on any thread. */
#include <stdio.h>
#include <string.h>
#include <warren/dialect.h>

static const char direct_reply_to[] = "amq.rabbitmq.reply-to";

/* Spring writes a reply address as EXCHANGE/KEY, or as TYPE://EXCHANGE/KEY. */
static void read_address(warren_translation *reply) {
    char address[sizeof reply->key];
    memcpy(address, reply->key, sizeof address);
    char *scheme_end = strstr(address, "://");
    char *exchange = scheme_end ? scheme_end + strlen("://") : address;
    char *slash = strchr(exchange, '/');
    if (!slash || strncmp(address, direct_reply_to, strlen(direct_reply_to)) == 0)
        return;
    *slash = '\0';
    snprintf(reply->exchange, sizeof reply->exchange, "%s", exchange);
    snprintf(reply->key, sizeof reply->key, "%s", slash + 1);
}

/* Like Spring, it answers a request that has no correlation id with its message id. */
static bool encode_reply(warren_translation *reply, warren_error *error) {
    if (!warren_message_property_bytes(reply->request, WARREN_PROPERTY_CORRELATION_ID, NULL))
        warren_message_set_property(reply->message, WARREN_PROPERTY_CORRELATION_ID,
                                    warren_message_id(reply->request));

    read_address(reply);
    return true;
}

const warren_dialect *warren_plain_dialect(void) {
    static const warren_dialect dialect = {.name = "plain", .encode_reply = encode_reply};
    return &dialect;
}
