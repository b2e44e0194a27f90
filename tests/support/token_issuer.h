/* Plays an OAuth 2 server: signs tokens that a private broker accepts. Any thread may issue one. */
#ifndef SUPPORT_TOKEN_ISSUER_H
#define SUPPORT_TOKEN_ISSUER_H

#include <stdint.h>

/* The broker's auth_oauth2.resource_server_id. */
#define ISSUER_AUDIENCE "mq"

/* Makes a key, and writes its public half to `path` for the broker. */
void issuer_open(const char *path);
void issuer_close(void);

/* Returns a token of about 8 KB from malloc, with every permission until `expiry` (epoch seconds).
 */
char *issuer_token(int64_t expiry);

#endif
