/*
 * Gets the current credentials for an attempt to connect. If they cannot be read in time, the last
 * ones are tried: a file may be in the middle of a change or out of reach since the program dropped
 * its privileges, and a token outlives an outage of its issuer. The loop's thread owns the
 * connection.
 */
#include "transport/amqp/login.h"

#include "core/container.h"
#include "transport/amqp/connection.h"
#include "transport/jwt.h"

static struct credential_source *source_of(const struct connection *connection) {
    return connection->setup.address->credentials;
}

static bool is_expired_token(const char *password) {
    const int64_t expiry_ms = jwt_expiry_ms(password);
    return expiry_ms != JWT_NOT_A_TOKEN && expiry_ms <= clock_epoch_ms();
}

static void stop_reading(struct connection *connection) {
    blocking_wait_cancel(connection->login.read);
    connection->login.read = NULL;
    timer_clear(&connection->setup.loop->timers, &connection->login.read_timeout);
}

static void proceed(struct connection *connection) {
    stop_reading(connection);
    connection->login.on_ready(connection);
}

/* Returns false if there is nothing worth trying. */
static bool try_last_credentials(struct connection *connection, const char *cause) {
    struct credentials *credentials = &connection->login.credentials;
    if (!credential_source_latest(source_of(connection), credentials) ||
        is_expired_token(credentials->password))
        return false;
    credential_source_warn(source_of(connection), connection->setup.log, cause,
                           "trying the last good credentials");
    proceed(connection);
    return true;
}

/* WARREN_INVALID would tell a caller not to try again, but the next attempt reads again. */
static void on_failure(struct connection *connection, const char *cause) {
    if (try_last_credentials(connection, cause))
        return;
    if (connection->setup.is_reconnect)
        credential_source_warn(source_of(connection), connection->setup.log, cause,
                               "there is no valid token to connect with");
    connection_fail(connection, WARREN_UNREACHABLE, "%s", cause);
}

static void on_read(const struct blocking_call *call, void *owner) {
    struct connection *connection = owner;
    connection->login.read = NULL;
    warren_error error;
    if (credential_source_was_read(call, &error)) {
        credential_source_latest(source_of(connection), &connection->login.credentials);
        proceed(connection);
    } else {
        on_failure(connection, error.message);
    }
}

static void on_read_timeout(struct timer *timer) {
    try_last_credentials(CONTAINER_OF(timer, struct connection, login.read_timeout),
                         "the token callback or a file of credentials is slow to answer");
}

void login_prepare(struct connection *connection, void (*on_ready)(struct connection *connection)) {
    struct login *login = &connection->login;
    struct loop *loop = connection->setup.loop;
    struct credential_source *source = source_of(connection);
    login->on_ready = on_ready;
    if (!credential_source_can_change(source, CREDENTIAL_ALL)) {
        credential_source_latest(source, &login->credentials);
        proceed(connection);
        return;
    }
    warren_error error;
    login->read = credential_source_read(source, CREDENTIAL_ALL, loop, on_read, connection, &error);
    if (!login->read) {
        on_failure(connection, error.message);
        return;
    }
    /* The other half of the attempt's time is left for connecting. */
    login->read_timeout.expired = on_read_timeout;
    timer_set(&loop->timers, &login->read_timeout,
              clock_after_ms(connection->setup.connect_timeout_ms / 2));
}

void login_stop(struct connection *connection) {
    stop_reading(connection);
    /* The token that the broker was given may be why the connection ends. */
    if (connection->stage >= STAGE_LOGIN)
        credential_source_invalidate(source_of(connection));
}

void login_refused(struct connection *connection, const char *reply) {
    const struct credentials *credentials = &connection->login.credentials;
    char user[NAME_SIZE];
    text_escape(user, sizeof user, credentials->user);
    char reason[2 * NAME_SIZE];
    if (connection->mechanism == MECHANISM_EXTERNAL)
        text_format(reason, sizeof reason, "no user for the certificate");
    else if (is_expired_token(credentials->password))
        text_format(reason, sizeof reason, "the token has expired");
    else if (jwt_expiry_ms(credentials->password) != JWT_NOT_A_TOKEN)
        text_format(reason, sizeof reason, "it does not accept the token");
    else
        text_format(reason, sizeof reason, "wrong user or password for \"%s\"", user);
    connection_fail(connection, WARREN_DENIED, "the broker refused the login: %s: %s", reason,
                    reply);
}
