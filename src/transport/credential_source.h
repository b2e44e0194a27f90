/*
 * Where the credentials of one URL come from: the URL itself, the files that it names, and the
 * token callback. It keeps the last good value of each, and reads them again off the loop's thread.
 */
#ifndef TRANSPORT_CREDENTIAL_SOURCE_H
#define TRANSPORT_CREDENTIAL_SOURCE_H

#include "core/log.h"
#include "transport/blocking_call.h"
#include "transport/token_source.h"

struct credential_files {
    const char *login;   /* NULL if the URL has the password. */
    bool login_has_user; /* The file holds USER:PASSWORD. */
    bool uses_tls;
    struct tls_options tls;
};

/* ---- On the thread that opens or frees the node ---- */

/* Reads the files, which can block. `user` and `password` are the URL's. */
struct credential_source *credential_source_new(const char *user, const char *password,
                                                const struct credential_files *files,
                                                warren_error *error);
void credential_source_release(struct credential_source *source); /* Accepts NULL. */

/* Takes the password from `tokens` from now on. Fails if a file has the password. */
bool credential_source_use_tokens(struct credential_source *source, struct token_source *tokens,
                                  warren_error *error);

/* ---- On the loop's thread ---- */

enum credential_parts { CREDENTIAL_PASSWORD, CREDENTIAL_ALL };

bool credential_source_can_change(const struct credential_source *source,
                                  enum credential_parts parts);

/*
 * Starts reading again, as blocking_call_start does. `done` asks credential_source_was_read. A part
 * that cannot be read keeps its last value.
 */
struct blocking_wait *credential_source_read(struct credential_source *source,
                                             enum credential_parts parts, struct loop *loop,
                                             blocking_call_done *done, void *owner,
                                             warren_error *error);
bool credential_source_was_read(const struct blocking_call *call, warren_error *error);

/* Copies the last good values, as credentials_copy does. Returns false if there is no token yet. */
bool credential_source_latest(struct credential_source *source, struct credentials *credentials);

/* Copies only the user. */
void credential_source_user(struct credential_source *source, char user[NAME_SIZE]);

/* The broker may no longer accept the last token, so the next read must get another. */
void credential_source_invalidate(struct credential_source *source);

/* Logs why a read failed and what follows, unless that was the last warning since a good read. */
void credential_source_warn(struct credential_source *source, struct log *log, const char *cause,
                            const char *consequence);

#endif
