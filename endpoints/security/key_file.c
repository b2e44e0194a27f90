/*
 * Reads signing keys from a file. The text is wiped afterwards, and no error quotes it. Runs on the
 * caller's thread.
 */
#include "core/error.h"
#include "core/text.h"
#include "endpoints/security/keyring.h"

#include <errno.h>
#include <openssl/crypto.h>
#include <stdio.h>
#include <string.h>

enum { FILE_SIZE_MAX = 64 << 10, BUFFER_SIZE = FILE_SIZE_MAX + 2 };

static const char byte_order_mark[] = "\xef\xbb\xbf";
static const char blanks[] = " \t\r";

/* `text` has BUFFER_SIZE bytes: the limit, one more to detect a larger file, and a terminator. */
static bool read_text(const char *path, char *text, warren_error *error) {
    FILE *file = fopen(path, "re");
    if (!file)
        return error_from_errno(error, WARREN_INVALID, errno);
    setvbuf(file, NULL, _IONBF, 0); /* A stdio buffer would keep a copy of the secrets. */
    const size_t size = fread(text, 1, BUFFER_SIZE - 1, file);
    const int failure = ferror(file) ? errno : 0;
    fclose(file);
    text[size] = '\0';
    if (failure)
        return error_from_errno(error, WARREN_INVALID, failure);
    if (size > FILE_SIZE_MAX)
        return error_set(error, WARREN_TOO_LARGE, "it is over %d bytes", FILE_SIZE_MAX);
    return (strlen(text) == size && text_is_utf8(text, size)) ||
           error_set(error, WARREN_INVALID, "it is not UTF-8 text");
}

/* Returns the line's next word, or NULL at the line's end or at a comment. */
static const char *next_word(char **line) {
    const char *word = "";
    while (*line && !*word)
        word = strsep(line, blanks);
    if (*word && *word != '#')
        return word;
    *line = NULL;
    return NULL;
}

static bool add_line(struct keyring *keyring, char *line, warren_error *error) {
    const char *carriage_return = strchr(line, '\r');
    if (carriage_return && carriage_return[strspn(carriage_return, blanks)])
        return error_set(error, WARREN_INVALID, "it holds a lone CR; end lines with LF or CRLF");
    const char *first = next_word(&line);
    const char *second = next_word(&line);
    if (next_word(&line))
        return error_set(error, WARREN_INVALID, "there is more than an id and a secret");
    const warren_signing_key key = {.id = second ? first : "default",
                                    .secret = second ? second : first};
    return !first || keyring_add(keyring, &key, error);
}

static bool add_lines(struct keyring *keyring, char *text, warren_error *error) {
    if (text_starts_with(text, byte_order_mark))
        text += strlen(byte_order_mark);
    for (unsigned number = 1; text; number++)
        if (!add_line(keyring, strsep(&text, "\n"), error))
            return error_prefix(error, "line %u", number);
    return keyring->count || error_set(error, WARREN_INVALID, "it holds no key");
}

bool keyring_read(struct keyring *keyring, const char *path, warren_error *error) {
    if (!path)
        return error_set(error, WARREN_INVALID, "the key file's path is NULL");
    char *text = allocate(BUFFER_SIZE, error);
    if (!text)
        return false;
    const bool is_read = read_text(path, text, error) && add_lines(keyring, text, error);
    OPENSSL_cleanse(text, BUFFER_SIZE);
    free(text);
    return is_read || error_prefix(error, "the key file %s", path);
}
