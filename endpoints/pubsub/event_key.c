/* Writing and reading an event's routing key. No state; any thread. */
#include "endpoints/pubsub/event_key.h"

#include "core/container.h"
#include "core/error.h"
#include "exchange/exchange.h"

#include <string.h>

/* Ends the type. Values always escape it, so a wildcard cannot match across it. */
#define DIVIDER "~"

/* RabbitMQ 4.3 refuses a binding with more # wildcards than this. */
enum { MOST_HASHES = 2, ESCAPE_LENGTH = 3 };

static const struct {
    char character;
    char escaped[ESCAPE_LENGTH + 1];
} escapes[] = {{'%', "%25"}, {'.', "%2E"}, {'*', "%2A"}, {'#', "%23"}, {'~', "%7E"}};

/* ---- Writing ---- */

/* `length` keeps counting when `text` is full, so that the error can give the real length. */
struct key {
    char *text;
    size_t length;
    unsigned words;
    unsigned hashes;
    bool ends_in_hash;
};

static void put(struct key *key, const char *bytes, size_t size) {
    if (key->length + size < NAME_SIZE)
        *(char *)mempcpy(key->text + key->length, bytes, size) = '\0';
    key->length += size;
}

static void begin_word(struct key *key) {
    put(key, ".", key->words++ ? 1 : 0);
    key->ends_in_hash = false;
}

static void put_unescaped(struct key *key, const char *mark) {
    const bool is_hash = *mark == '#';
    if (is_hash && key->ends_in_hash)
        return;
    begin_word(key);
    put(key, mark, 1);
    key->ends_in_hash = is_hash;
    key->hashes += is_hash;
}

static void put_character(struct key *key, char character) {
    for (size_t i = 0; i < LENGTH_OF(escapes); i++) {
        if (escapes[i].character == character) {
            put(key, escapes[i].escaped, ESCAPE_LENGTH);
            return;
        }
    }
    put(key, &character, 1);
}

static void put_word(struct key *key, const char *word, size_t length) {
    begin_word(key);
    for (size_t i = 0; i < length; i++)
        put_character(key, word[i]);
}

/* Writes a wildcard or a plain word. Backslashes before a wildcard make it literal, and the first
 * backslash is dropped. */
static void put_pattern_word(struct key *key, const char *word, size_t length) {
    const size_t backslashes = strspn(word, "\\");
    if (length != backslashes + 1 || !strchr("*#", word[backslashes]))
        put_word(key, word, length);
    else if (backslashes)
        put_word(key, word + 1, length - 1);
    else
        put_unescaped(key, word);
}

static void put_path(struct key *key, const char *path,
                     void (*put_one)(struct key *key, const char *word, size_t length)) {
    for (bool has_more = *path != '\0'; has_more;) {
        const size_t length = strcspn(path, ".");
        put_one(key, path, length);
        has_more = path[length] == '.';
        path += length + 1;
    }
}

static void put_value_or_any(struct key *key, const char *value) {
    if (value)
        put_word(key, value, strlen(value));
    else
        put_unescaped(key, "*");
}

static bool check_length(const struct key *key, const char *whose, warren_error *error) {
    return key->length <= WARREN_NAME_MAX ||
           error_set(error, WARREN_TOO_LARGE,
                     "the %s type, sub type, origin and origin type make a routing key of %zu "
                     "bytes; the limit is %d",
                     whose, key->length, WARREN_NAME_MAX);
}

bool event_value_check(const char *value, const char *what, warren_error *error) {
    return !value || key_check(value, what, error);
}

static bool check_values(const char *sub_type, const char *origin, const char *origin_type,
                         warren_error *error) {
    return event_value_check(sub_type, "sub type", error) &&
           event_value_check(origin, "origin", error) &&
           event_value_check(origin_type, "origin type", error);
}

bool event_key_format(char key[NAME_SIZE], const struct event_names *names, warren_error *error) {
    if (!name_check(names->type, "event type", error) ||
        !check_values(names->sub_type, names->origin, names->origin_type, error))
        return false;
    *key = '\0';
    struct key written = {.text = key};
    put_value_or_any(&written, names->origin_type);
    put_value_or_any(&written, names->origin);
    put_path(&written, names->type, put_word);
    put_unescaped(&written, DIVIDER);
    put_path(&written, names->sub_type, put_word);
    return check_length(&written, "event's", error);
}

static bool check_filter(const warren_event_filter *filter, warren_error *error) {
    if (filter->nothing &&
        (filter->type || filter->sub_type || filter->origin || filter->origin_type))
        return error_set(error, WARREN_INVALID, "a filter for nothing has no other field");
    if (filter->exact && !filter->type)
        return error_set(error, WARREN_INVALID, "an exact filter needs a type");
    return options_known(filter, error) &&
           (!filter->type || name_check(filter->type, "event type", error)) &&
           check_values(filter->sub_type, filter->origin, filter->origin_type, error);
}

bool event_binding_format(char binding[NAME_SIZE], const warren_event_filter *filter,
                          warren_error *error) {
    if (!check_filter(filter, error))
        return false;
    *binding = '\0';
    struct key written = {.text = binding};
    put_value_or_any(&written, filter->origin_type);
    put_value_or_any(&written, filter->origin);
    put_path(&written, filter->type ? filter->type : "", put_word);
    if (!filter->exact)
        put_unescaped(&written, "#");
    put_unescaped(&written, DIVIDER);
    put_path(&written, filter->sub_type ? filter->sub_type : "#", put_pattern_word);
    if (written.hashes > MOST_HASHES)
        return error_set(error, WARREN_INVALID,
                         "the sub type \"%s\" has too many #: one is allowed, or two with an exact "
                         "type",
                         filter->sub_type);
    return check_length(&written, "filter's", error);
}

/* ---- Reading ---- */

static const char *unescape(char *value) {
    char *to = value;
    for (const char *from = value; *from;) {
        size_t i = *from == '%' ? 0 : LENGTH_OF(escapes);
        while (i < LENGTH_OF(escapes) && strncmp(from, escapes[i].escaped, ESCAPE_LENGTH) != 0)
            i++;
        const bool is_escape = i < LENGTH_OF(escapes);
        *to++ = *(is_escape ? &escapes[i].character : from);
        from += is_escape ? ESCAPE_LENGTH : 1;
    }
    *to = '\0';
    return value;
}

/* Returns the dot before the first divider, or NULL. */
static char *find_divider(char *text) {
    const size_t length = strlen("." DIVIDER);
    while ((text = strstr(text, "." DIVIDER)) && text[length] && text[length] != '.')
        text += length;
    return text;
}

struct event_names *event_key_parse(const char *key) {
    const size_t size = strlen(key) + 1;
    struct event_names *names = malloc(sizeof *names + size);
    if (!names)
        return NULL;
    char *text = memcpy(names + 1, key, size);
    char *first_dot = strchr(text, '.');
    char *second_dot = first_dot ? strchr(first_dot + 1, '.') : NULL;
    char *divider = second_dot ? find_divider(second_dot + 1) : NULL;
    if (!divider) {
        *names = (struct event_names){"", "", text, ""};
        return names;
    }
    char *rest = divider + strlen("." DIVIDER);
    *first_dot = *second_dot = *divider = '\0';
    *names = (struct event_names){
        .origin_type = unescape(text),
        .origin = unescape(first_dot + 1),
        .type = unescape(second_dot + 1),
        .sub_type = *rest ? unescape(rest + 1) : "",
    };
    return names;
}
