/* Signing what a process sends, verifying what it receives, and requiring roles per operation.
 *
 * Set up signing and roles before you open the process's endpoints, in either order. An incoming
 * message is verified first, then passes your own interceptors, and has its roles checked last.
 * With warren_basic(node), the settings apply to all basic endpoints. */
#ifndef WARREN_SECURITY_H
#define WARREN_SECURITY_H

#include <warren/process.h>

WARREN_BEGIN_API

/* ---- Signing ---- */

/* The minimum size of a secret, the maximum size of a key's id, and the maximum number of keys. An
 * id is shorter than any secret, so that a secret is never mistaken for an id and sent. */
enum {
    WARREN_SECRET_MIN = 32,
    WARREN_KEY_ID_MAX = WARREN_SECRET_MIN - 1,
    WARREN_KEYS_MAX = 16,
};

typedef struct warren_signing_key {
    const char *id;     /* Public. Letters, digits, '.', '_' and '-'. */
    const void *secret; /* Random, and at least WARREN_SECRET_MIN bytes. */
    size_t size;        /* The secret's size in bytes. Default: its length as a string. */
    WARREN_RESERVED;
} warren_signing_key;

typedef struct warren_signing_options {
    /* Accepts a message that has no signature, but removes its actor, roles and sender. A message
     * with a wrong signature is still refused. Use this while you introduce signing in a running
     * system. */
    bool accept_unsigned;
    WARREN_RESERVED;
} warren_signing_options;

/* Makes `process` sign every message that it sends with the first of `keys`. It then refuses, with
 * a 401, every incoming message that none of the keys signed. `keys` ends with {0} and is copied.
 *
 * You may call this again at any time to replace the keys and the options atomically. The old
 * copies are wiped. A call that fails changes nothing. */
bool warren_sign_with(warren_process *process, const warren_signing_key *keys,
                      const warren_signing_options *options, warren_error *error);

/* Like warren_sign_with, but reads the keys from a file with one key per line. A line is "ID
 * SECRET", or just "SECRET" for the id "default". */
bool warren_sign_with_file(warren_process *process, const char *path,
                           const warren_signing_options *options, warren_error *error);

/* ---- Roles ---- */

typedef enum warren_audience {
    WARREN_ROLE_HOLDERS, /* An actor with one of the rule's roles. */
    WARREN_ANY_ACTOR,    /* An actor, whatever its roles. */
    WARREN_ANYONE,       /* With or without an actor. */
} warren_audience;

typedef struct warren_role_rule {
    /* The operation's name. The rule applies in every server of the process. */
    const char *operation;
    const char *roles;     /* As in "admin, billing". Any one of them is enough. */
    warren_audience allow; /* Use this instead of `roles` to allow more callers. */
    WARREN_RESERVED;
} warren_role_rule;

/* Makes the servers of `process` check each request against `rules`. A request gets a 401 if its
 * rule needs an actor and it has none. It gets a 403 if its actor lacks the role, or if its
 * operation has no rule. `rules` ends with {0} and is copied.
 *
 * You may call this again at any time to replace the rules atomically. A call that fails changes
 * nothing. Unless the process uses signing, an actor and its roles are only a claim. */
bool warren_require_roles(warren_process *process, const warren_role_rule *rules,
                          warren_error *error);

WARREN_END_API

#endif
