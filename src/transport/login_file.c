/* Reads a password, or USER:PASSWORD, from a file. It can block. */
#include "transport/login_file.h"

#include "core/error.h"
#include "transport/jwt.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

/* Reads the file's only line, without a byte order mark or the blank lines after it. */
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
    secret[size] = '\0';
    const size_t length = strcspn(secret, "\r\n");
    if (length == 0 || length + strspn(secret + length, " \t\r\n") != size)
        return error_set(error, WARREN_INVALID, "it must hold one line of text");
    secret[length] = '\0';
    const size_t mark = strlen(byte_order_mark);
    if (strncmp(secret, byte_order_mark, mark) == 0)
        memmove(secret, secret + mark, length - mark + 1);
    /* A password may end with a space, but a token cannot. */
    char *blank = secret + strcspn(secret, " \t");
    if (!blank[strspn(blank, " \t")] && jwt_expiry_ms(secret) != JWT_NOT_A_TOKEN)
        *blank = '\0';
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
