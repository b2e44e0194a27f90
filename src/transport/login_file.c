/* Reads a password, or USER:PASSWORD, from a file. It can block. */
#include "transport/login_file.h"

#include "core/error.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

/* Reads the file's only line, without a byte order mark or trailing line ends. */
static bool read_secret(const char *path, char secret[SECRET_SIZE], warren_error *error) {
    static const char byte_order_mark[] = "\xEF\xBB\xBF";
    FILE *file = fopen(path, "re");
    size_t size = file ? fread(secret, 1, SECRET_SIZE, file) : 0;
    const int failure = !file || ferror(file) ? errno : 0;
    if (file)
        (void)fclose(file);
    if (failure)
        return error_from_errno(error, WARREN_INVALID, failure);
    if (size == SECRET_SIZE)
        return error_set(error, WARREN_INVALID, "it is over %d bytes", SECRET_SIZE - 1);
    while (size && (secret[size - 1] == '\n' || secret[size - 1] == '\r'))
        size--;
    secret[size] = '\0';
    if (size == 0 || strcspn(secret, "\r\n") != size)
        return error_set(error, WARREN_INVALID, "it must hold one line of text");
    const size_t mark = strlen(byte_order_mark);
    if (strncmp(secret, byte_order_mark, mark) == 0)
        memmove(secret, secret + mark, size - mark + 1);
    return true;
}

/* Splits USER:PASSWORD, which was read into `credentials->password`, at its first colon. */
static bool split_credentials(struct credentials *credentials, warren_error *error) {
    char *line = credentials->password;
    const size_t user_size = strcspn(line, ":");
    if (line[user_size] != ':' || user_size >= sizeof credentials->user)
        return error_set(error, WARREN_INVALID, "it must hold USER:PASSWORD");
    text_format(credentials->user, sizeof credentials->user, "%.*s", (int)user_size, line);
    memmove(line, line + user_size + 1, strlen(line + user_size));
    return true;
}

bool login_file_read(const char *path, bool has_user, struct credentials *credentials,
                     warren_error *error) {
    return read_secret(path, credentials->password, error) &&
           (!has_user || split_credentials(credentials, error));
}
