/* The SASL mechanisms PLAIN, AMQPLAIN and EXTERNAL. No state. */
#include "transport/amqp/sasl.h"

#include "core/error.h"

static bool is_offered(struct cursor mechanisms, const char *wanted) {
    while (mechanisms.left) {
        const uint8_t *space = memchr(mechanisms.at, ' ', mechanisms.left);
        const struct cursor word =
            cursor_take(&mechanisms, space ? (size_t)(space - mechanisms.at) : mechanisms.left);
        if (word.left == strlen(wanted) && memcmp(word.at, wanted, word.left) == 0)
            return true;
        cursor_take(&mechanisms, 1);
    }
    return false;
}

bool sasl_choose(const struct address *address, struct cursor offered, enum mechanism *chosen,
                 warren_error *error) {
    char names[NAME_SIZE] = "";
    for (size_t i = 0; i < address->mechanism_count; i++) {
        *chosen = address->mechanisms[i];
        if (is_offered(offered, mechanism_name(*chosen)))
            return true;
        text_format(names + strlen(names), sizeof names - strlen(names), "%s%s", i ? " or " : "",
                    mechanism_name(*chosen));
    }
    return error_set(error, WARREN_DENIED, "the broker does not offer the %s login", names);
}

static uint8_t *put_text(uint8_t *at, const char *text, size_t size_width) {
    return mempcpy(put_number(at, strlen(text), size_width), text, strlen(text));
}

/* An entry of an AMQP table whose value is a long string. */
static uint8_t *put_entry(uint8_t *at, const char *key, const char *value) {
    at = put_text(at, key, sizeof(uint8_t));
    return put_text(put_number(at, AMQP_FIELD_KIND_UTF8, sizeof(uint8_t)), value, sizeof(uint32_t));
}

static uint8_t *put_after_zero(uint8_t *at, const char *text) {
    return mempcpy(put_number(at, 0, sizeof(uint8_t)), text, strlen(text));
}

size_t sasl_respond(enum mechanism mechanism, const struct credentials *credentials,
                    uint8_t response[SASL_RESPONSE_SIZE]) {
    uint8_t *end = response;
    if (mechanism == MECHANISM_PLAIN)
        end = put_after_zero(put_after_zero(end, credentials->user), credentials->password);
    else if (mechanism == MECHANISM_AMQPLAIN)
        end = put_entry(put_entry(end, "LOGIN", credentials->user), "PASSWORD",
                        credentials->password);
    return (size_t)(end - response);
}
