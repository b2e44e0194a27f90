/* The core's transaction hooks, on the table warren_inbox. On the control thread. */
#include "inbox.h"

#include "clock.h"
#include "errors.h"
#include "sql.h"
#include "stored_message.h"
#include "transaction.h"

#include <openssl/evp.h>
#include <openssl/sha.h>

enum { PRUNE_INTERVAL_MS = 1000, PRUNE_ROWS = 1000 };

#define INBOX_TABLE(bytes)                                                                         \
    "CREATE TABLE warren_inbox ("                                                                  \
    "digest " bytes " NOT NULL PRIMARY KEY, "                                                      \
    "receiver TEXT NOT NULL, "                                                                     \
    "message_id TEXT NOT NULL, "                                                                   \
    "expires_at BIGINT NOT NULL, "                                                                 \
    "reply_body " bytes ", "                                                                       \
    "reply_properties TEXT, "                                                                      \
    "reply_headers TEXT); "                                                                        \
    "CREATE INDEX warren_inbox_expiry ON warren_inbox (expires_at)"

const struct table inbox_table = {"warren_inbox", 1, {INBOX_TABLE("BLOB"), INBOX_TABLE("BYTEA")}};

struct digest {
    unsigned char bytes[SHA256_DIGEST_LENGTH];
};

/* The key's words may be any bytes, and an actor may be too long for an index. */
static bool digest_key(const warren_inbox_key *key, struct digest *digest, warren_error *error) {
    const char *const words[] = {key->receiver, key->id, key->subject, key->actor};
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    bool is_made = context && EVP_DigestInit_ex(context, EVP_sha256(), NULL);
    for (size_t i = 0; i < LENGTH_OF(words); i++)
        is_made = is_made && EVP_DigestUpdate(context, words[i], strlen(words[i]) + 1);
    is_made = is_made && EVP_DigestFinal_ex(context, digest->bytes, NULL);
    EVP_MD_CTX_free(context);
    return is_made || fail_no_memory(error);
}

/* It runs before a message's transaction, which adds one id at most, so it keeps up with any rate.
 */
static bool prune(warren_database *database, warren_error *error) {
    static const struct sql_statement delete = {
        "DELETE FROM warren_inbox WHERE rowid IN "
        "(SELECT rowid FROM warren_inbox WHERE expires_at < $1 LIMIT $2)",
        "DELETE FROM warren_inbox WHERE ctid = ANY (ARRAY(SELECT ctid FROM warren_inbox "
        "WHERE expires_at < $1 ORDER BY expires_at LIMIT $2 FOR UPDATE SKIP LOCKED))",
    };
    const struct sql_value limits[] = {sql_integer(epoch_ms()), sql_integer(PRUNE_ROWS)};
    int64_t count = 0;
    if (!transaction_begin(database, error))
        return false;
    if (!sql_run(database->connection,
                 &(struct sql_query){SQL_WITH(delete, limits), .changes = &count}, error)) {
        transaction_roll_back(database, NULL);
        return false;
    }
    if (count < PRUNE_ROWS)
        database->prune_at_ms = monotonic_ms() + PRUNE_INTERVAL_MS;
    return transaction_commit(database, error);
}

static bool begin(void *state, warren_error *error) {
    warren_database *database = state;
    return (monotonic_ms() < database->prune_at_ms || prune(database, error)) &&
           transaction_begin(database, error);
}

/* ---- Ids ---- */

/* The column is only for people to read. */
static void copy_as_ascii(char buffer[WARREN_NAME_MAX + 1], const char *text) {
    size_t size = 0;
    for (; text[size] && size < WARREN_NAME_MAX; size++)
        buffer[size] = (char)(is_plain_text(&text[size], 1) ? text[size] : '?');
    buffer[size] = '\0';
}

static bool insert_id(warren_database *database, const warren_inbox_key *key,
                      const struct digest *digest, bool *is_new, warren_error *error) {
    /* In PostgreSQL this waits for a worker that is handling another copy. The update changes
     * nothing, but locks a row that is there. */
    static const struct sql_statement insert = {
        "INSERT INTO warren_inbox (digest, receiver, message_id, expires_at) "
        "VALUES ($1, $2, $3, $4) "
        "ON CONFLICT (digest) DO UPDATE SET expires_at = excluded.expires_at WHERE false"};
    char receiver[WARREN_NAME_MAX + 1];
    char id[WARREN_NAME_MAX + 1];
    copy_as_ascii(receiver, key->receiver);
    copy_as_ascii(id, key->id);
    const struct sql_value row[] = {sql_bytes(digest, sizeof *digest), sql_text(receiver),
                                    sql_text(id), sql_integer(epoch_ms() + database->keep_ids_ms)};
    int64_t count = 0;
    const bool is_run = sql_run(
        database->connection, &(struct sql_query){SQL_WITH(insert, row), .changes = &count}, error);
    *is_new = count > 0;
    return is_run;
}

/* A reply that cannot be read becomes one that cannot be sent, so that the caller gets a 500. */
static bool read_reply(const struct sql_value *columns, void *state) {
    warren_message **reply = state;
    warren_error damage = {0};
    *reply = warren_message_from_bytes(columns[0].data, columns[0].size, NULL);
    if (!stored_metadata_read(*reply, &columns[1], &columns[2], &damage)) {
        warren_message_release(*reply);
        *reply = warren_message_from_error(&damage);
    }
    return false;
}

static bool record(void *state, const warren_inbox_key *key, bool *is_new, warren_message **reply,
                   warren_error *error) {
    static const struct sql_statement select = {
        "SELECT reply_body, reply_properties, reply_headers FROM warren_inbox "
        "WHERE digest = $1 AND reply_body IS NOT NULL"};
    warren_database *database = state;
    struct digest digest;
    const struct sql_value which[] = {sql_bytes(&digest, sizeof digest)};
    return digest_key(key, &digest, error) && insert_id(database, key, &digest, is_new, error) &&
           (*is_new ||
            sql_run(database->connection,
                    &(struct sql_query){SQL_WITH(select, which), read_reply, reply}, error));
}

static bool update_reply(const warren_database *database, const struct digest *digest,
                         const warren_message *reply, const struct stored_metadata *metadata,
                         warren_error *error) {
    static const struct sql_statement update = {
        "UPDATE warren_inbox SET reply_body = $2, reply_properties = $3, reply_headers = $4 "
        "WHERE digest = $1"};
    const struct sql_value row[] = {
        sql_bytes(digest, sizeof *digest),
        sql_bytes(warren_message_data(reply), warren_message_size(reply)),
        sql_text(metadata->properties),
        sql_text(metadata->headers),
    };
    return sql_run(database->connection, &(struct sql_query){SQL_WITH(update, row)}, error);
}

static bool store_reply(void *database, const warren_inbox_key *key, const warren_message *reply,
                        warren_error *error) {
    struct digest digest;
    struct stored_metadata metadata = {0};
    const bool is_stored =
        transaction_check(database, error) && digest_key(key, &digest, error) &&
        stored_metadata_write(&metadata, reply, (const char *const[]){NULL}, error) &&
        update_reply(database, &digest, reply, &metadata, error);
    stored_metadata_free(&metadata);
    return is_stored;
}

static bool commit(void *database, warren_error *error) {
    return transaction_commit(database, error);
}

static bool roll_back(void *database, warren_error *error) {
    return transaction_roll_back(database, error);
}

const warren_transaction_hooks inbox_hooks = {begin, record, store_reply, commit, roll_back};
