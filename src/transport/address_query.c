/* Applies the settings in a broker URL's query string. Runs on the caller's thread. */
#include "transport/address_query.h"

#include "core/error.h"
#include "transport/login_file.h"
#include "transport/tls.h"

#include <errno.h>
#include <event2/http.h>
#include <event2/keyvalq_struct.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>
#include <sys/queue.h>

enum key {
    KEY_HEARTBEAT,
    KEY_CONNECTION_TIMEOUT,
    KEY_PASSWORD_FILE,
    KEY_CREDENTIALS_FILE,
    KEY_AUTH_MECHANISM,
    /* The keys from here on need amqps://. */
    KEY_CACERTFILE,
    KEY_CERTFILE,
    KEY_KEYFILE,
    KEY_SERVER_NAME,
    KEY_COUNT,
};

static const char *const keys[KEY_COUNT] = {
    [KEY_HEARTBEAT] = "heartbeat",
    [KEY_CONNECTION_TIMEOUT] = "connection_timeout",
    [KEY_PASSWORD_FILE] = "password_file",
    [KEY_CREDENTIALS_FILE] = "credentials_file",
    [KEY_AUTH_MECHANISM] = "auth_mechanism",
    [KEY_CACERTFILE] = "cacertfile",
    [KEY_CERTFILE] = "certfile",
    [KEY_KEYFILE] = "keyfile",
    [KEY_SERVER_NAME] = "server_name_indication",
};

/* The value of each key, or NULL. */
struct settings {
    const char *of[KEY_COUNT];
};

static bool fail_unknown_key(const char *name, warren_error *error) {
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

static bool apply_secret(struct address *address, const struct settings *settings,
                         warren_error *error) {
    const bool has_user = settings->of[KEY_CREDENTIALS_FILE] != NULL;
    if (has_user && settings->of[KEY_PASSWORD_FILE])
        return error_set(error, WARREN_INVALID,
                         "the URL has both password_file and credentials_file");
    const enum key key = has_user ? KEY_CREDENTIALS_FILE : KEY_PASSWORD_FILE;
    const char *path = settings->of[key];
    return !path || login_file_read(path, has_user, address, error) ||
           error_prefix(error, "cannot use the %s %s", keys[key], path);
}

static bool apply_mechanism(struct address *address, const struct settings *settings,
                            warren_error *error) {
    const char *mechanism = settings->of[KEY_AUTH_MECHANISM];
    if (!mechanism || strcasecmp(mechanism, "plain") == 0)
        return true;
    if (strcasecmp(mechanism, "external") != 0)
        return error_set(error, WARREN_INVALID,
                         "the URL's auth_mechanism must be plain or external");
    address->external_login = true;
    return settings->of[KEY_CERTFILE] ||
           error_set(error, WARREN_INVALID,
                     "the URL's auth_mechanism=external needs amqps:// and a certfile");
}

static bool apply_tls(struct address *address, const struct settings *settings,
                      warren_error *error) {
    if (address->scheme != SCHEME_AMQPS)
        return true;
    if (settings->of[KEY_KEYFILE] && !settings->of[KEY_CERTFILE])
        return error_set(error, WARREN_INVALID, "the URL's keyfile needs a certfile");
    const char *name = settings->of[KEY_SERVER_NAME];
    if (!text_format(address->tls_name, sizeof address->tls_name, "%s",
                     name ? name : address->host))
        return error_set(error, WARREN_INVALID, "the URL's %s is over %d bytes",
                         keys[KEY_SERVER_NAME], WARREN_NAME_MAX);
    const struct tls_files files = {
        .authorities = settings->of[KEY_CACERTFILE],
        .certificate = settings->of[KEY_CERTFILE],
        .key = settings->of[KEY_KEYFILE],
    };
    address->tls = tls_context_new(&files, error);
    return address->tls != NULL;
}

bool address_apply_query(struct address *address, const char *query, warren_error *error) {
    struct evkeyvalq pairs;
    if (query && strstr(query, "%00"))
        return error_set(error, WARREN_INVALID, "the URL's query holds a zero byte");
    errno = 0;
    if (evhttp_parse_query_str(query ? query : "", &pairs) != 0)
        return errno == ENOMEM ? error_no_memory(error)
                               : error_set(error, WARREN_INVALID,
                                           "the URL's query must read KEY=VALUE&KEY=VALUE");
    struct settings settings = {0};
    const bool applied =
        collect_settings(&pairs, address->scheme, &settings, error) &&
        apply_timeouts(address, &settings, error) && apply_secret(address, &settings, error) &&
        apply_mechanism(address, &settings, error) && apply_tls(address, &settings, error);
    evhttp_clear_headers(&pairs);
    return applied;
}
