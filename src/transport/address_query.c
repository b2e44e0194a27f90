/* Applies the settings in a broker URL's query string. Runs on the caller's thread. */
#include "transport/address_query.h"

#include "core/container.h"
#include "core/error.h"
#include "transport/credential_source.h"

#include <errno.h>
#include <event2/http.h>
#include <event2/keyvalq_struct.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>
#include <sys/queue.h>

/* The smallest frame_max that AMQP allows. */
enum { LEAST_FRAME_MAX = 4096 };

enum key {
    KEY_HEARTBEAT,
    KEY_CONNECTION_TIMEOUT,
    KEY_CHANNEL_MAX,
    KEY_FRAME_MAX,
    KEY_PASSWORD_FILE,
    KEY_CREDENTIALS_FILE,
    KEY_AUTH_MECHANISM,
    /* The keys from here on need amqps://. */
    KEY_CACERTFILE,
    KEY_CERTFILE,
    KEY_KEYFILE,
    KEY_VERIFY,
    KEY_SERVER_NAME,
    KEY_COUNT,
};

static const char *const keys[KEY_COUNT] = {
    [KEY_HEARTBEAT] = "heartbeat",
    [KEY_CONNECTION_TIMEOUT] = "connection_timeout",
    [KEY_CHANNEL_MAX] = "channel_max",
    [KEY_FRAME_MAX] = "frame_max",
    [KEY_PASSWORD_FILE] = "password_file",
    [KEY_CREDENTIALS_FILE] = "credentials_file",
    [KEY_AUTH_MECHANISM] = "auth_mechanism",
    [KEY_CACERTFILE] = "cacertfile",
    [KEY_CERTFILE] = "certfile",
    [KEY_KEYFILE] = "keyfile",
    [KEY_VERIFY] = "verify",
    [KEY_SERVER_NAME] = "server_name_indication",
};

/* Keys that RabbitMQ's Erlang client takes, which a URL copied from a shovel may hold. */
static const struct {
    const char *name;
    const char *reason;
} unsupported_keys[] = {
    {"fail_if_no_peer_cert", "it is a setting of the broker, and means nothing to a client"},
    {"password", "the keyfile must not be encrypted, and a login's password goes before the host"},
    {"depth", "Warren does not limit the length of a certificate chain"},
};

/* The last value of each key, or NULL. */
struct settings {
    const char *of[KEY_COUNT];
};

static bool fail_unknown_key(const char *name, warren_error *error) {
    for (size_t i = 0; i < LENGTH_OF(unsupported_keys); i++)
        if (strcmp(name, unsupported_keys[i].name) == 0)
            return error_set(error, WARREN_INVALID, "the URL's key \"%s\" is not supported: %s",
                             name, unsupported_keys[i].reason);
    char known[NAME_SIZE] = "";
    for (enum key key = 0; key < KEY_COUNT; key++)
        text_format(known + strlen(known), sizeof known - strlen(known), "%s%s", key ? ", " : "",
                    keys[key]);
    char printable[WARREN_ERROR_NAME_SIZE];
    text_escape(printable, sizeof printable, name);
    return error_set(error, WARREN_INVALID, "the URL's key \"%s\" is unknown; the keys are %s",
                     printable, known);
}

static bool collect_settings(const struct evkeyvalq *pairs, enum scheme scheme,
                             struct settings *settings, warren_error *error) {
    const struct evkeyval *pair = NULL;
    TAILQ_FOREACH(pair, pairs, next) {
        enum key key = 0;
        while (key < KEY_COUNT && strcmp(keys[key], pair->key) != 0)
            key++;
        if (key == KEY_COUNT)
            return fail_unknown_key(pair->key, error);
        if (!*pair->value)
            return error_set(error, WARREN_INVALID, "the URL's %s is empty", keys[key]);
        if (key >= KEY_CACERTFILE && scheme != SCHEME_AMQPS)
            return error_set(error, WARREN_INVALID, "the URL's %s needs amqps://", keys[key]);
        settings->of[key] = pair->value;
    }
    return true;
}

/* Leaves `number` unchanged if the key is absent. */
static bool read_number(const struct settings *settings, enum key key, const char *unit,
                        int64_t min, int64_t max, int64_t *number, warren_error *error) {
    const char *text = settings->of[key];
    return !text ||
           (text_to_integer(text, strlen(text), number) && *number >= min && *number <= max) ||
           error_set(error, WARREN_INVALID,
                     "the URL's %s must be a number of %s from %" PRId64 " to %" PRId64, keys[key],
                     unit, min, max);
}

static bool apply_timeouts(struct address *address, const struct settings *settings,
                           warren_error *error) {
    int64_t heartbeat = address->heartbeat_seconds;
    int64_t timeout = 0;
    if (!read_number(settings, KEY_HEARTBEAT, "seconds", 0, UINT16_MAX, &heartbeat, error) ||
        !read_number(settings, KEY_CONNECTION_TIMEOUT, "milliseconds", 1, INT32_MAX, &timeout,
                     error))
        return false;
    address->heartbeat_seconds = (uint16_t)heartbeat;
    address->connect_timeout_ms = (unsigned)timeout;
    return true;
}

/* As in AMQP, 0 leaves a limit to the broker. */
static bool apply_limits(struct address *address, const struct settings *settings,
                         warren_error *error) {
    int64_t channels = 0;
    int64_t frame_size = 0;
    if (!read_number(settings, KEY_CHANNEL_MAX, "channels", 0, UINT16_MAX, &channels, error) ||
        !read_number(settings, KEY_FRAME_MAX, "bytes", 0, UINT32_MAX, &frame_size, error))
        return false;
    address->channel_max = (uint16_t)channels;
    address->frame_max = (uint32_t)frame_size;
    return frame_size == 0 || frame_size >= LEAST_FRAME_MAX ||
           error_set(error, WARREN_INVALID, "the URL's frame_max is under %d, the least in AMQP",
                     LEAST_FRAME_MAX);
}

static bool add_mechanism(struct address *address, const char *name,
                          const struct settings *settings, warren_error *error) {
    enum mechanism mechanism = 0;
    while (mechanism < MECHANISM_COUNT && strcasecmp(name, mechanism_name(mechanism)) != 0)
        mechanism++;
    if (mechanism == MECHANISM_COUNT)
        return error_set(error, WARREN_INVALID,
                         "the URL's auth_mechanism must be amqplain, plain or external");
    if (mechanism == MECHANISM_EXTERNAL && !settings->of[KEY_CERTFILE])
        return error_set(error, WARREN_INVALID,
                         "the URL's auth_mechanism=external needs amqps:// and a certfile");
    for (size_t i = 0; i < address->mechanism_count; i++)
        if (address->mechanisms[i] == mechanism)
            return true;
    address->mechanisms[address->mechanism_count++] = mechanism;
    return true;
}

/* This key may be repeated. */
static bool apply_mechanisms(struct address *address, const struct evkeyvalq *pairs,
                             const struct settings *settings, warren_error *error) {
    const struct evkeyval *pair = NULL;
    TAILQ_FOREACH(pair, pairs, next) {
        if (strcmp(pair->key, keys[KEY_AUTH_MECHANISM]) == 0 &&
            !add_mechanism(address, pair->value, settings, error))
            return false;
    }
    if (address->mechanism_count == 0)
        address->mechanisms[address->mechanism_count++] = MECHANISM_PLAIN;
    return true;
}

static bool apply_tls(struct address *address, const struct settings *settings,
                      warren_error *error) {
    if (settings->of[KEY_KEYFILE] && !settings->of[KEY_CERTFILE])
        return error_set(error, WARREN_INVALID, "the URL's keyfile needs a certfile");
    const char *verify = settings->of[KEY_VERIFY];
    address->skips_verification = verify && strcmp(verify, "verify_none") == 0;
    if (verify && !address->skips_verification && strcmp(verify, "verify_peer") != 0)
        return error_set(error, WARREN_INVALID,
                         "the URL's verify must be verify_peer or verify_none");
    const char *name = settings->of[KEY_SERVER_NAME];
    address->omits_sni = name && strcmp(name, "disable") == 0;
    return text_format(address->tls_name, sizeof address->tls_name, "%s",
                       name && !address->omits_sni ? name : address->host) ||
           error_set(error, WARREN_INVALID, "the URL's %s is over %d bytes", keys[KEY_SERVER_NAME],
                     WARREN_NAME_MAX);
}

static bool apply_credentials(struct address *address, const struct settings *settings,
                              const char *user, const char *password, warren_error *error) {
    const bool has_user = settings->of[KEY_CREDENTIALS_FILE] != NULL;
    if (has_user && settings->of[KEY_PASSWORD_FILE])
        return error_set(error, WARREN_INVALID,
                         "the URL has both password_file and credentials_file");
    const struct credential_files files = {
        .login = settings->of[has_user ? KEY_CREDENTIALS_FILE : KEY_PASSWORD_FILE],
        .login_has_user = has_user,
        .uses_tls = address->scheme == SCHEME_AMQPS,
        .tls = {.authorities = settings->of[KEY_CACERTFILE],
                .certificate = settings->of[KEY_CERTFILE],
                .key = settings->of[KEY_KEYFILE],
                .skips_verification = address->skips_verification},
    };
    address->credentials = credential_source_new(user, password, &files, error);
    return address->credentials != NULL;
}

bool address_apply_query(struct address *address, const char *query, const char *user,
                         const char *password, warren_error *error) {
    struct evkeyvalq pairs;
    if (query && strstr(query, "%00"))
        return error_set(error, WARREN_INVALID, "the URL's query holds a zero byte");
    errno = 0;
    if (evhttp_parse_query_str(query ? query : "", &pairs) != 0)
        return errno == ENOMEM ? error_no_memory(error)
                               : error_set(error, WARREN_INVALID,
                                           "the URL's query must read KEY=VALUE&KEY=VALUE");
    struct settings settings = {0};
    const bool applied = collect_settings(&pairs, address->scheme, &settings, error) &&
                         apply_timeouts(address, &settings, error) &&
                         apply_limits(address, &settings, error) &&
                         apply_mechanisms(address, &pairs, &settings, error) &&
                         apply_tls(address, &settings, error) &&
                         apply_credentials(address, &settings, user, password, error);
    evhttp_clear_headers(&pairs);
    return applied;
}
