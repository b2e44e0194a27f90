/* Reads the expiry of a JSON Web Token: HEADER.CLAIMS.SIGNATURE, each in base64url. No state. */
#include "transport/jwt.h"

#include "core/clock.h"

#include <jansson.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

enum { BITS_PER_DIGIT = 6 };

/* Returns the JSON that the digits at the start of `text` encode, or NULL. */
static json_t *decode_part(const char *text) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    const size_t length = strspn(text, digits);
    unsigned char *bytes = malloc(length + 1);
    if (!bytes)
        return NULL;
    size_t size = 0;
    unsigned bits = 0;
    unsigned bit_count = 0;
    for (size_t i = 0; i < length; i++) {
        bits = bits << BITS_PER_DIGIT | (unsigned)(strchr(digits, text[i]) - digits);
        bit_count += BITS_PER_DIGIT;
        if (bit_count >= CHAR_BIT) {
            bit_count -= CHAR_BIT;
            bytes[size++] = (unsigned char)(bits >> bit_count);
        }
    }
    /* As reals, integers of any size can be read. */
    json_t *value =
        json_loadb((const char *)bytes, size, JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, NULL);
    free(bytes);
    return value;
}

static int64_t expiry_of(const json_t *claims) {
    static const double far_future_seconds = 1e12;
    const json_t *expiry = json_object_get(claims, "exp");
    const double seconds = json_number_value(expiry);
    if (!json_is_number(expiry) || seconds > far_future_seconds)
        return JWT_NEVER_EXPIRES;
    return seconds < 1 ? 1 : (int64_t)seconds * MS_PER_SECOND;
}

int64_t jwt_expiry_ms(const char *token) {
    const char *first_dot = strchr(token, '.');
    const char *second_dot = first_dot ? strchr(first_dot + 1, '.') : NULL;
    if (!second_dot || !second_dot[1])
        return JWT_NOT_A_TOKEN;
    json_t *claims = decode_part(first_dot + 1);
    const int64_t expiry_ms = json_is_object(claims) ? expiry_of(claims) : JWT_NOT_A_TOKEN;
    json_decref(claims);
    return expiry_ms;
}
