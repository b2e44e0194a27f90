/* Reads the expiry of an OAuth 2 token, which is a JSON Web Token. No state. */
#ifndef TRANSPORT_JWT_H
#define TRANSPORT_JWT_H

#include <stdint.h>

#define JWT_NOT_A_TOKEN INT64_C(0)
#define JWT_NEVER_EXPIRES INT64_MAX

/*
 * Returns the claim `exp` in milliseconds since the epoch, or one of the two values above. It does
 * not check the signature, which is the broker's job.
 */
int64_t jwt_expiry_ms(const char *token);

#endif
