/* Parses a broker URL. Runs on the caller's thread. */
#include "transport/address.h"

#include "core/container.h"
#include "core/error.h"
#include "transport/address_query.h"
#include "transport/credential_source.h"

#include <ctype.h>
#include <errno.h>
#include <event2/http.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { DEFAULT_HEARTBEAT_SECONDS = 30, URL_SIZE = 16 << 10 };

static const struct {
    const char *prefix;
    uint16_t port;
} schemes[] = {
    [SCHEME_AMQP] = {"amqp://", 5672},
    [SCHEME_AMQPS] = {"amqps://", 5671},
    [SCHEME_MEMORY] = {"mem://", 0},
};

struct url_login {
    char user[NAME_SIZE];
    char password[URL_SIZE];
};

const char *mechanism_name(enum mechanism mechanism) {
    static const char *const names[MECHANISM_COUNT] = {
        [MECHANISM_PLAIN] = "PLAIN",
        [MECHANISM_AMQPLAIN] = "AMQPLAIN",
        [MECHANISM_EXTERNAL] = "EXTERNAL",
    };
    return names[mechanism];
}

static bool decode(const char *escaped, const char *what, char *buffer, size_t capacity,
                   warren_error *error) {
    size_t size = 0;
    char *text = evhttp_uridecode(escaped, false, &size);
    if (!text)
        return error_no_memory(error);
    const bool has_zero = strlen(text) != size;
    text_format(buffer, capacity, "%s", text);
    free(text);
    if (has_zero)
        return error_set(error, WARREN_INVALID, "the URL's %s holds a zero byte", what);
    return size < capacity ||
           error_set(error, WARREN_INVALID, "the URL's %s is over %zu bytes", what, capacity - 1);
}

static bool take_scheme(char **url, struct address *address, warren_error *error) {
    for (size_t i = 0; i < LENGTH_OF(schemes); i++) {
        if (strncasecmp(*url, schemes[i].prefix, strlen(schemes[i].prefix)) == 0) {
            address->scheme = (enum scheme)i;
            address->port = schemes[i].port;
            *url += strlen(schemes[i].prefix);
            return true;
        }
    }
    return error_set(error, WARREN_INVALID, "the URL must start with amqp://, amqps:// or mem://");
}

/* Removes the login before the rest is parsed, so that no later error can quote the password. */
static bool take_login(char **url, struct url_login *login, warren_error *error) {
    char *user = *url;
    char *end = strrchr(user, '@');
    if (!end)
        return true;
    *end = '\0';
    *url = end + 1;
    if (strpbrk(user, "/?#"))
        return error_set(error, WARREN_INVALID,
                         "the URL is ambiguous: in a user or password write / ? # as %%2F %%3F "
                         "%%23, and after the host write @ as %%40");
    char *password = strchr(user, ':');
    if (password)
        *password++ = '\0';
    return decode(user, "user", login->user, sizeof login->user, error) &&
           (!password ||
            decode(password, "password", login->password, sizeof login->password, error));
}

static bool read_host(const struct evhttp_uri *uri, struct address *address, warren_error *error) {
    const char *host = evhttp_uri_get_host(uri);
    if (!host || !*host)
        return true;
    const bool bracketed = *host == '[';
    if (!decode(host + bracketed, "host", address->host, sizeof address->host, error))
        return false;
    if (bracketed)
        address->host[strlen(address->host) - 1] = '\0';
    return true;
}

static bool read_uri(const struct evhttp_uri *uri, const struct url_login *login,
                     struct address *address, warren_error *error) {
    const int port = evhttp_uri_get_port(uri);
    const char *path = evhttp_uri_get_path(uri);
    const bool has_vhost = path && strlen(path) > 1;
    if (evhttp_uri_get_fragment(uri))
        return error_set(error, WARREN_INVALID, "the URL holds a #; write it as %%23");
    if (address->scheme == SCHEME_MEMORY && (port >= 0 || has_vhost))
        return error_set(error, WARREN_INVALID, "a mem:// URL has a name, and no port or vhost");
    if (port == 0 || port > UINT16_MAX)
        return error_set(error, WARREN_INVALID, "the URL's port must be from 1 to 65535");
    if (port > 0)
        address->port = (uint16_t)port;
    return read_host(uri, address, error) &&
           (!has_vhost ||
            decode(path + 1, "vhost", address->vhost, sizeof address->vhost, error)) &&
           address_apply_query(address, evhttp_uri_get_query(uri), login->user, login->password,
                               error);
}

/*
 * Parses the host, port, vhost and query. libevent wants "//" before the host. `rest` follows the
 * scheme or the login in the same buffer, so the two bytes before it can be overwritten.
 */
static bool parse_after_login(char *rest, const struct url_login *login, struct address *address,
                              warren_error *error) {
    rest[-1] = rest[-2] = '/';
    errno = 0;
    struct evhttp_uri *uri = evhttp_uri_parse_with_flags(rest - 2, EVHTTP_URI_NONCONFORMANT);
    if (!uri && errno == ENOMEM)
        return error_no_memory(error);
    if (!uri)
        return error_set(error, WARREN_INVALID,
                         "the URL's host or port is malformed: expected HOST, HOST:PORT or "
                         "[IPV6]:PORT, with a port from 1 to 65535");
    const bool read = read_uri(uri, login, address, error);
    evhttp_uri_free(uri);
    return read;
}

static void write_label(struct address *address) {
    const char *scheme = schemes[address->scheme].prefix;
    const bool is_ipv6 = strchr(address->host, ':');
    char label[ADDRESS_LABEL_SIZE];
    if (address->scheme == SCHEME_MEMORY)
        text_format(label, sizeof label, "%s%s", scheme, address->host);
    else
        text_format(label, sizeof label, "%s%s%s%s:%u/%s", scheme, is_ipv6 ? "[" : "",
                    address->host, is_ipv6 ? "]" : "", address->port,
                    strcmp(address->vhost, "/") == 0 ? "" : address->vhost);
    text_escape(address->label, sizeof address->label, label);
}

static char *trim(char *text) {
    for (size_t size = strlen(text); size && isspace((unsigned char)text[size - 1]); size--)
        text[size - 1] = '\0';
    while (isspace((unsigned char)*text))
        text++;
    return text;
}

bool address_parse(const char *url, struct address *address, warren_error *error) {
    *address = (struct address){
        .host = "localhost",
        .vhost = "/",
        .heartbeat_seconds = DEFAULT_HEARTBEAT_SECONDS,
    };
    char copy[URL_SIZE];
    if (!text_format(copy, sizeof copy, "%s", url ? url : ""))
        return error_set(error, WARREN_INVALID, "the URL is over %d bytes", URL_SIZE - 1);
    char *rest = trim(copy);
    struct url_login *login = allocate(sizeof *login, error);
    if (!login)
        return false;
    *login = (struct url_login){"guest", "guest"};
    const bool is_parsed = take_scheme(&rest, address, error) && take_login(&rest, login, error) &&
                           parse_after_login(rest, login, address, error);
    explicit_bzero(login, sizeof *login);
    free(login);
    if (is_parsed)
        write_label(address);
    return is_parsed;
}

void address_free(struct address *address) {
    credential_source_release(address->credentials);
    address->credentials = NULL;
}
