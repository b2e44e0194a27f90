/* Reads a password, or USER:PASSWORD, from a file. Runs on the caller's thread. */
#include "transport/login_file.h"

#include "core/error.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

/* Reads the file's only line, without a byte order mark or trailing line ends. */
static bool read_secret(const char *path, char secret[ADDRESS_SECRET_SIZE], warren_error *error) {
    static const char byte_order_mark[] = "\xEF\xBB\xBF";
    FILE *file = fopen(path, "re");
    size_t size = file ? fread(secret, 1, ADDRESS_SECRET_SIZE, file) : 0;
    const int failure = !file || ferror(file) ? errno : 0;
    if (file)
        (void)fclose(file);
    if (failure)
        return error_from_errno(error, WARREN_INVALID, failure);
    if (size == ADDRESS_SECRET_SIZE)
        return error_set(error, WARREN_INVALID, "it is over %d bytes", ADDRESS_SECRET_SIZE - 1);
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

/* Splits USER:PASSWORD, which was read into `address->password`, at its first colon. */
static bool split_credentials(struct address *address, warren_error *error) {
    char *credentials = address->password;
    const size_t user_size = strcspn(credentials, ":");
    if (credentials[user_size] != ':' || user_size >= sizeof address->user)
        return error_set(error, WARREN_INVALID, "it must hold USER:PASSWORD");
    text_format(address->user, sizeof address->user, "%.*s", (int)user_size, credentials);
    memmove(credentials, credentials + user_size + 1, strlen(credentials + user_size));
    return true;
}

bool login_file_read(const char *path, bool has_user, struct address *address,
                     warren_error *error) {
    return read_secret(path, address->password, error) &&
           (!has_user || split_credentials(address, error));
}
