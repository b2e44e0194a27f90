/* A password, or USER:PASSWORD, from a file. Runs on the caller's thread. */
#ifndef TRANSPORT_LOGIN_FILE_H
#define TRANSPORT_LOGIN_FILE_H

#include "transport/address.h"

/* Replaces that much of the address's login. The error quotes neither the path nor the file. */
bool login_file_read(const char *path, bool has_user, struct address *address, warren_error *error);

#endif
