/*
 * Handles the connection methods on channel 0: start, tune, open, blocked and close. The loop's
 * thread owns the connection.
 */
#include "transport/amqp/handshake.h"

#include "core/container.h"
#include "transport/amqp/heartbeat.h"
#include "transport/amqp/sasl.h"
#include "transport/amqp/table.h"

#include <stdlib.h>

enum { RABBITMQ_4_1_LEAST_FRAME_MAX = 8192 };
enum { CHANNEL_MAX = 2047, TLS_ALERT = 21, TLS_HANDSHAKE = 22 };

void handshake_begin(struct connection *connection) {
    static const uint8_t header[] = {'A', 'M', 'Q', 'P', 0, 0, 9, 1};
    connection->stage = STAGE_GREETING;
    if (output_add(&connection->link.output, header, sizeof header))
        link_send(&connection->link);
    else
        connection_fail_no_memory(connection);
}

void handshake_check_peer(struct connection *connection, uint8_t first_byte) {
    if (first_byte == AMQP_FRAME_METHOD)
        return;
    const char *hint = "";
    if (first_byte == 'H')
        hint = "; it answers in HTTP, as the management port does";
    else if (first_byte == 'A')
        hint = "; it wants another version of AMQP";
    else if (first_byte == TLS_ALERT || first_byte == TLS_HANDSHAKE)
        hint = "; it answers in TLS, so try amqps://";
    connection_fail(connection, WARREN_UNREACHABLE, "not an AMQP 0-9-1 server%s", hint);
}

const char *handshake_activity(const struct connection *connection) {
    if (connection->stage == STAGE_CREDENTIALS)
        return "waiting for the token callback or a file of credentials";
    if (connection->stage == STAGE_DIALING)
        return connection->dialer.lookup ? "looking up the host" : "opening the socket";
    if (tls_stream_is_handshaking(&connection->link.tls))
        return "setting up TLS";
    if (connection->stage == STAGE_GREETING)
        return "waiting for the AMQP greeting (is this the broker's AMQP port?)";
    if (connection->stage == STAGE_VHOST && connection->frame_max < RABBITMQ_4_1_LEAST_FRAME_MAX)
        return "opening the vhost (from 4.1, RabbitMQ refuses a frame_max under 8192)";
    if (connection->stage == STAGE_VHOST)
        return "opening the vhost";
    /* If the login frame is too large, RabbitMQ closes the socket and sends no reason. */
    return connection->has_long_login
               ? "logging in (does so long a password fit the broker's initial_frame_max?)"
               : "logging in";
}

static amqp_table_entry_t entry(const char *key, amqp_field_value_t value) {
    return (amqp_table_entry_t){amqp_cstring_bytes(key), value};
}

static void log_in(struct connection *connection) {
    uint8_t response[SASL_RESPONSE_SIZE];
    const size_t size =
        sasl_respond(connection->mechanism, &connection->login.credentials, response);
    const amqp_field_value_t yes = {AMQP_FIELD_KIND_BOOLEAN, {.boolean = true}};
    amqp_table_entry_t capabilities[] = {
        entry("authentication_failure_close", yes), entry("basic.nack", yes),
        entry("connection.blocked", yes),           entry("consumer_cancel_notify", yes),
        entry("publisher_confirms", yes),
    };
    const amqp_field_value_t capability_table = {
        AMQP_FIELD_KIND_TABLE, {.table = {LENGTH_OF(capabilities), capabilities}}};
    amqp_table_entry_t properties[] = {
        entry("product", table_text("Warren")),
        entry("version", table_text(warren_version())),
        entry("platform", table_text("C")),
        entry("capabilities", capability_table),
        entry("connection_name", table_text(connection->name)), /* Last: omitted if empty. */
    };
    amqp_connection_start_ok_t login = {
        .client_properties = {(int)LENGTH_OF(properties) - !*connection->name, properties},
        .mechanism = amqp_cstring_bytes(mechanism_name(connection->mechanism)),
        .response = {size, response},
        .locale = amqp_cstring_bytes("en_US"),
    };
    connection->stage = STAGE_LOGIN;
    const size_t before = output_size(&connection->link.output);
    connection_send(connection, 0, AMQP_CONNECTION_START_OK_METHOD, &login);
    explicit_bzero(response, size);
    connection->has_long_login =
        output_size(&connection->link.output) > before + AMQP_FRAME_MIN_SIZE;
}

/* Properties that cannot be read leave the version unknown. Returns false if out of memory. */
static bool read_version(struct broker_version *version, struct cursor properties) {
    struct arena arena = {0};
    struct field *fields = NULL;
    const enum table_status status = table_read(properties, &arena, &fields);
    if (status == TABLE_READ)
        *version = broker_version_parse(field_text(field_find(fields, "product")),
                                        field_text(field_find(fields, "version")));
    arena_free(&arena);
    return status != TABLE_NO_MEMORY;
}

static void on_start(struct connection *connection, struct cursor arguments) {
    cursor_take(&arguments, sizeof(uint16_t)); /* The version. */
    const struct cursor properties = cursor_sized(&arguments, sizeof(uint32_t));
    const struct cursor mechanisms = cursor_sized(&arguments, sizeof(uint32_t));
    warren_error error;
    if (mechanisms.overrun)
        connection_fail(connection, WARREN_UNREACHABLE, "the broker sent a malformed greeting");
    else if (!read_version(&connection->transport.broker, properties))
        connection_fail_no_memory(connection);
    else if (!sasl_choose(connection->setup.address, mechanisms, &connection->mechanism, &error))
        connection_end(connection, &error);
    else
        log_in(connection);
}

/* Lowers `wanted` to `limit`, where 0 means no limit. */
static uint32_t negotiate(uint32_t wanted, uint32_t limit) {
    return limit && limit < wanted ? limit : wanted;
}

static void on_tune(struct connection *connection, const amqp_connection_tune_t *offer) {
    const struct address *address = connection->setup.address;
    amqp_connection_tune_ok_t agreed = {
        .channel_max =
            (uint16_t)negotiate(negotiate(CHANNEL_MAX, address->channel_max), offer->channel_max),
        .frame_max = negotiate(negotiate(FRAME_MAX, address->frame_max), offer->frame_max),
        .heartbeat = (uint16_t)negotiate(address->heartbeat_seconds, offer->heartbeat),
    };
    if (agreed.frame_max < AMQP_FRAME_MIN_SIZE) {
        connection_fail(connection, WARREN_UNREACHABLE,
                        "the broker offers frames of %u bytes; AMQP's least is %d",
                        agreed.frame_max, AMQP_FRAME_MIN_SIZE);
        return;
    }
    connection->channels = calloc(agreed.channel_max + 1U, sizeof(struct wire_channel *));
    if (!connection->channels) {
        connection_fail_no_memory(connection);
        return;
    }
    connection->transport.channel_max = agreed.channel_max;
    connection->frame_max = agreed.frame_max;
    connection->heartbeat_seconds = agreed.heartbeat;
    connection->stage = STAGE_VHOST;
    connection_send(connection, 0, AMQP_CONNECTION_TUNE_OK_METHOD, &agreed);
    connection_send(connection, 0, AMQP_CONNECTION_OPEN_METHOD,
                    &(amqp_connection_open_t){.virtual_host = amqp_cstring_bytes(address->vhost)});
}

static void on_open(struct connection *connection) {
    connection->stage = STAGE_OPEN;
    timer_clear(&connection->setup.loop->timers, &connection->connect_timeout);
    heartbeat_start(connection);
    renewal_start(connection);
    connection->setup.events->on_connected(connection->setup.owner);
}

/*
 * Whether a close denies access. RabbitMQ sends NOT_ALLOWED both for a forbidden vhost and for one
 * at its connection limit. Only the text tells them apart, and the second is worth a retry.
 */
static bool is_access_denied(uint16_t code, const char *text) {
    return code == AMQP_ACCESS_REFUSED || code == AMQP_INVALID_PATH ||
           (code == AMQP_NOT_ALLOWED && !strstr(text, "connection limit"));
}

static void on_close(struct connection *connection, const amqp_connection_close_t *close) {
    char text[NAME_SIZE];
    escape_from_bytes(text, close->reply_text);
    connection_send(connection, 0, AMQP_CONNECTION_CLOSE_OK_METHOD,
                    &(amqp_connection_close_ok_t){0});
    const bool refused = is_access_denied(close->reply_code, text);
    if (refused && connection->stage == STAGE_LOGIN)
        login_refused(connection, text);
    else if (connection->renewal.unanswered && strcasestr(text, "secret"))
        connection_fail(connection, WARREN_DENIED, "the broker refused the new token: %s", text);
    else if (refused && connection->stage == STAGE_VHOST)
        connection_fail(connection, WARREN_DENIED, "the broker refused the vhost: %s", text);
    else
        connection_fail(connection, WARREN_UNREACHABLE, "the broker closed it: %u %s",
                        close->reply_code, text);
}

static void on_blocked(struct connection *connection, const amqp_connection_blocked_t *blocked) {
    char reason[NAME_SIZE];
    escape_from_bytes(reason, blocked->reason);
    connection->setup.events->on_blocked(connection->setup.owner, reason);
}

static bool is_expected(enum stage stage, amqp_method_number_t method) {
    switch (method) {
    case AMQP_CONNECTION_START_METHOD:
        return stage == STAGE_GREETING;
    case AMQP_CONNECTION_TUNE_METHOD:
        return stage == STAGE_LOGIN;
    case AMQP_CONNECTION_OPEN_OK_METHOD:
        return stage == STAGE_VHOST;
    case AMQP_CONNECTION_BLOCKED_METHOD:
    case AMQP_CONNECTION_UNBLOCKED_METHOD:
        return stage == STAGE_OPEN;
    case AMQP_CONNECTION_CLOSE_OK_METHOD:
        return stage == STAGE_CLOSING;
    default:
        return method == AMQP_CONNECTION_CLOSE_METHOD;
    }
}

void handshake_receive(struct connection *connection, amqp_method_number_t method,
                       struct cursor arguments) {
    if (method == UPDATE_SECRET_OK_METHOD && connection->renewal.unanswered) {
        connection->renewal.unanswered--;
        return;
    }
    if (!is_expected(connection->stage, method)) {
        if (connection->stage != STAGE_CLOSING)
            connection_fail_unexpected_method(connection, method);
        return;
    }
    if (method == AMQP_CONNECTION_START_METHOD) {
        on_start(connection, arguments);
        return;
    }
    const void *fields = connection_decode(connection, method, arguments);
    if (!fields)
        return;
    if (method == AMQP_CONNECTION_TUNE_METHOD)
        on_tune(connection, fields);
    else if (method == AMQP_CONNECTION_OPEN_OK_METHOD)
        on_open(connection);
    else if (method == AMQP_CONNECTION_BLOCKED_METHOD)
        on_blocked(connection, fields);
    else if (method == AMQP_CONNECTION_UNBLOCKED_METHOD)
        connection->setup.events->on_blocked(connection->setup.owner, NULL);
    else if (method == AMQP_CONNECTION_CLOSE_METHOD)
        on_close(connection, fields);
    else
        connection_end(connection, NULL);
}
