/* Reads a password, or USER:PASSWORD, from a file. Runs on the caller's thread. */
#ifndef TRANSPORT_LOGIN_FILE_H
#define TRANSPORT_LOGIN_FILE_H

#include "transport/address.h"

/*
 * Replaces the password in `address`, and with `has_user` the user too. An error quotes neither the
 * path nor the file's contents.
 */
bool login_file_read(const char *path, bool has_user, struct address *address, warren_error *error);

#endif
