/*
 * Replaces an open connection's token before it expires. The loop's thread owns the connection.
 *
 * An expired token does not end the connection here. The local clock may be wrong, and until 4.3
 * RabbitMQ keeps delivering and still accepts an update. The broker's first refusal ends it.
 */
#include "transport/amqp/renewal.h"

#include "core/container.h"
#include "transport/amqp/connection.h"
#include "transport/jwt.h"

enum { LEAST_DELAY_MS = 250, MOST_OVERDUE_DELAY_MS = 30000 };

static struct credential_source *source_of(const struct connection *connection) {
    return connection->setup.address->credentials;
}

static bool has_expired(const struct renewal *renewal) {
    return renewal->expiry_ms <= clock_epoch_ms();
}

/* Waits half the time to the expiry, so tries get closer together until then, and apart after. */
static void schedule(struct connection *connection) {
    struct renewal *renewal = &connection->renewal;
    int64_t delay_ms = (renewal->expiry_ms - clock_epoch_ms()) / 2;
    if (delay_ms < 0)
        delay_ms = -delay_ms < MOST_OVERDUE_DELAY_MS ? -delay_ms : MOST_OVERDUE_DELAY_MS;
    timer_set(&connection->setup.loop->timers, &renewal->timer,
              clock_after_ms(delay_ms > LEAST_DELAY_MS ? delay_ms : LEAST_DELAY_MS));
}

static void note_token(struct connection *connection, int64_t expiry_ms) {
    struct renewal *renewal = &connection->renewal;
    renewal->expiry_ms = expiry_ms;
    renewal->arrived_valid = !has_expired(renewal);
    renewal->has_warned = renewal->has_warned && !renewal->arrived_valid;
    schedule(connection);
}

static void send_update(struct connection *connection, const char *token) {
    static const char reason[] = "token renewal";
    const size_t token_size = strlen(token);
    const size_t size = 2 * sizeof(uint32_t) + token_size + sizeof(uint8_t) + strlen(reason);
    if (size + FRAME_OVERHEAD > connection->frame_max) {
        connection_fail(connection, WARREN_UNREACHABLE,
                        "the new token does not fit a frame of %zu bytes", connection->frame_max);
        return;
    }
    uint8_t *frame = connection_reserve(connection, size + FRAME_OVERHEAD);
    if (!frame)
        return;
    uint8_t *at = put_number(frame + FRAME_HEAD_SIZE, UPDATE_SECRET_METHOD, sizeof(uint32_t));
    at = mempcpy(put_number(at, token_size, sizeof(uint32_t)), token, token_size);
    mempcpy(put_number(at, strlen(reason), sizeof(uint8_t)), reason, strlen(reason));
    output_advance(&connection->link.output, frame_wrap(frame, AMQP_FRAME_METHOD, 0, size));
    connection->renewal.unanswered++;
    log_write(connection->setup.log, WARREN_LOG_INFO, NULL, "sent a new token to %s",
              connection->setup.address->label);
}

static void warn(const struct connection *connection, const char *cause) {
    credential_source_warn(source_of(connection), connection->setup.log, cause,
                           "the token is not renewed yet");
}

static void on_read(const struct blocking_call *call, void *owner) {
    struct connection *connection = owner;
    struct credentials *credentials = &connection->login.credentials;
    connection->renewal.read = NULL;
    if (connection->stage != STAGE_OPEN)
        return;
    warren_error error;
    if (!credential_source_was_read(call, &error))
        warn(connection, error.message);
    /* Even after a failure, the node's other connection may have got a token. */
    credential_source_latest(source_of(connection), credentials);
    const int64_t expiry_ms = jwt_expiry_ms(credentials->password);
    if (expiry_ms == JWT_NOT_A_TOKEN) {
        warn(connection, "the new password is not a whole JSON Web Token");
    } else if (expiry_ms > connection->renewal.expiry_ms) {
        note_token(connection, expiry_ms);
        send_update(connection, credentials->password);
    }
}

static void on_timer(struct timer *timer) {
    struct connection *connection = CONTAINER_OF(timer, struct connection, renewal.timer);
    struct renewal *renewal = &connection->renewal;
    if (has_expired(renewal) && !renewal->has_warned) {
        renewal->has_warned = true;
        log_write(connection->setup.log, WARREN_LOG_WARNING, NULL,
                  "by this machine's clock the token for %s has expired, and there is no newer one",
                  connection->setup.address->label);
    }
    schedule(connection);
    if (renewal->read)
        return;
    warren_error error;
    renewal->read = credential_source_read(source_of(connection), CREDENTIAL_PASSWORD,
                                           connection->setup.loop, on_read, connection, &error);
    if (!renewal->read)
        warn(connection, error.message);
}

void renewal_start(struct connection *connection) {
    if (connection->mechanism == MECHANISM_EXTERNAL ||
        !credential_source_can_change(source_of(connection), CREDENTIAL_PASSWORD))
        return;
    const int64_t expiry_ms = jwt_expiry_ms(connection->login.credentials.password);
    if (expiry_ms == JWT_NOT_A_TOKEN)
        return;
    connection->renewal = (struct renewal){.is_active = true, .timer.expired = on_timer};
    note_token(connection, expiry_ms);
}

void renewal_stop(struct connection *connection) {
    blocking_wait_cancel(connection->renewal.read);
    connection->renewal.read = NULL;
    timer_clear(&connection->setup.loop->timers, &connection->renewal.timer);
}

/*
 * The broker cuts its text at 255 bytes, so long names leave only a part of the reason, or none.
 * Expiry is the only error that its OAuth 2 backend returns. An update that is not answered yet was
 * sent after the refused action, so the refusal is about the token before it.
 */
bool renewal_is_overdue(const struct connection *connection, const char *refusal) {
    const struct renewal *renewal = &connection->renewal;
    const bool may_be_cut = strlen(refusal) >= WARREN_NAME_MAX - strlen("...");
    return renewal->is_active && (strstr(refusal, "token has expired") ||
                                  strstr(refusal, "backend rabbit_auth_backend_oauth2 ret") ||
                                  (may_be_cut && (renewal->unanswered || (renewal->arrived_valid &&
                                                                          has_expired(renewal)))));
}
