/* Reads a password, or USER:PASSWORD, from a file. It can block. */
#ifndef TRANSPORT_LOGIN_FILE_H
#define TRANSPORT_LOGIN_FILE_H

#include "transport/credentials.h"

/*
 * Replaces the password in `credentials`, and with `has_user` the user too. An error quotes neither
 * the path nor the file's contents.
 */
bool login_file_read(const char *path, bool has_user, struct credentials *credentials,
                     warren_error *error);

#endif
