/* Signing what a process sends, verifying what it receives, and requiring roles per operation.
 *
 * Set these up before opening the process's endpoints. Their order does not matter: a message is
 * verified first, then passes your own interceptors, and has its roles checked last. With
 * warren_basic(node), they hold for all basic endpoints.
 */
#ifndef WARREN_SECURITY_H
#define WARREN_SECURITY_H

#include <warren/process.h>

WARREN_BEGIN_API

/* ---- Signing ---- */

/* The least bytes in a secret, the most in a key's id, and the most keys at a time. */
enum {
    WARREN_SECRET_MIN = 32,
    WARREN_KEY_ID_MAX = WARREN_SECRET_MIN - 1, /* So a secret is never taken for an id, and sent. */
    WARREN_KEYS_MAX = 16,
};

typedef struct warren_signing_key {
    const char *id;     /* Public. Letters, digits, '.', '_' and '-'. */
    const void *secret; /* Random, and at least WARREN_SECRET_MIN bytes. */
    size_t size;        /* Of the secret. Default: it is a string. */
    WARREN_RESERVED;
} warren_signing_key;

typedef struct warren_signing_options {
    /* For bringing signing in: a message with no signature passes, but loses its actor, roles and
     * sender. One with a wrong signature is still refused. */
    bool accept_unsigned;
    WARREN_RESERVED;
} warren_signing_options;

/* From now on `process` signs all that it sends with the first of `keys`, and refuses with a 401
 * all that it receives unless one of them signed it. `keys` ends with {0} and is copied.
 * Call it again at any time to replace the keys and the options in one step; the old copies are
 * wiped. A failure changes nothing. */
bool warren_sign_with(warren_process *process, const warren_signing_key *keys,
                      const warren_signing_options *options, warren_error *error);

/* As warren_sign_with, from a file with a key a line: "ID SECRET", or "SECRET" for the id
 * "default". */
bool warren_sign_with_file(warren_process *process, const char *path,
                           const warren_signing_options *options, warren_error *error);

/* ---- Roles ---- */

typedef enum warren_audience {
    WARREN_ROLE_HOLDERS, /* An actor with one of the rule's roles. */
    WARREN_ANY_ACTOR,    /* An actor, whatever its roles. */
    WARREN_ANYONE,       /* With or without an actor. */
} warren_audience;

typedef struct warren_role_rule {
    const char *operation; /* Its name, in any server of the process. */
    const char *roles;     /* As in "admin, billing". Any one of them is enough. */
    warren_audience allow; /* In place of roles. */
    WARREN_RESERVED;
} warren_role_rule;

/* From now on the servers of `process` answer a request that needs an actor and has none with a
 * 401, and one that lacks the role with a 403. An operation with no rule is a 403 for everyone.
 * `rules` ends with {0} and is copied. Call it again at any time to replace them in one step; a
 * failure changes nothing. Unless the process signs, an actor and its roles are only a claim. */
bool warren_require_roles(warren_process *process, const warren_role_rule *rules,
                          warren_error *error);

WARREN_END_API

#endif
