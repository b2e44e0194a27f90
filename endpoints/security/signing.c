/*
 * Signs what a process sends and verifies what it receives. Runs on any thread. The lock is held
 * only to pick a key, never while a message is hashed.
 */
#include "core/container.h"
#include "core/error.h"
#include "core/headers.h"
#include "endpoints/dialects/failure.h"
#include "endpoints/security/canonical.h"
#include "endpoints/security/interceptors.h"
#include "endpoints/security/keyring.h"
#include "endpoints/security/signed_timestamps.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <string.h>

#define SIGNATURE_PREFIX SIGNATURE_VERSION ":"

/* The header reads VERSION:KEY_ID:MAC, with the MAC in base64. */
enum {
    MAC_TEXT_SIZE = (SHA256_DIGEST_LENGTH + 2) / 3 * 4 + 1,
    SIGNATURE_SIZE = sizeof SIGNATURE_PREFIX + KEY_ID_SIZE + MAC_TEXT_SIZE,
};

struct signing {
    struct builtin_interceptor builtin;
    const warren_process *process; /* The owner of this struct. */
    atomic_bool accepts_unsigned;
    pthread_mutex_t lock;
    struct keyring keyring;
};

struct signature {
    char key_id[KEY_ID_SIZE];
    char mac[MAC_TEXT_SIZE];
};

static struct signing *signing_of(struct builtin_interceptor *builtin) {
    return CONTAINER_OF(builtin, struct signing, builtin);
}

/* Returns a new MAC context. If `key_id` is empty, it uses the signing key and stores its id. */
static EVP_MD_CTX *start_mac(struct signing *signing, char key_id[KEY_ID_SIZE],
                             warren_error *error) {
    pthread_mutex_lock(&signing->lock);
    const struct keyring *keyring = &signing->keyring;
    if (!*key_id)
        memcpy(key_id, keyring->keys[0].id, KEY_ID_SIZE);
    const struct key *key = keyring_find(keyring, key_id);
    EVP_MD_CTX *mac = key ? key_start_mac(key) : NULL;
    pthread_mutex_unlock(&signing->lock);
    if (!key)
        warren_error_set(error, CODE_UNAUTHORIZED, "unknown_key",
                         "the message is signed with the key \"%s\", which \"%s\" does not have",
                         key_id, signing->process->name);
    else if (!mac)
        error_no_memory(error);
    return mac;
}

/* Fills in the MAC, and the key id if that is empty. */
static bool compute(struct signing *signing, const warren_envelope *envelope,
                    struct timestamps timestamps, struct signature *signature,
                    warren_error *error) {
    EVP_MD_CTX *mac = start_mac(signing, signature->key_id, error);
    unsigned char bytes[SHA256_DIGEST_LENGTH];
    size_t size = sizeof bytes;
    const bool is_computed =
        mac &&
        canonical_write(mac, signature->key_id, signing->process->node->settings.space, envelope,
                        timestamps, error) &&
        (EVP_DigestSignFinal(mac, bytes, &size) == 1 || error_no_memory(error));
    EVP_MD_CTX_free(mac);
    if (is_computed)
        EVP_EncodeBlock((unsigned char *)signature->mac, bytes, sizeof bytes);
    return is_computed;
}

/* ---- Outbound ---- */

static bool can_be_joined(const char *role) {
    return role && *role && !strchr(role, ',') && *role != ' ' && role[strlen(role) - 1] != ' ';
}

/*
 * Turns a list of roles into one comma-separated string, which means the same. RabbitMQ drops list
 * headers from messages in a stream, and that would break the signature. The list stays if some
 * role would not survive being joined.
 */
static bool join_roles(warren_message *message, warren_error *error) {
    const struct field *roles = field_find(message->headers, HEADER_ROLES);
    if (!roles || roles->kind != FIELD_LIST)
        return true;
    size_t size = 1;
    for (const struct field *role = roles->items; role; role = role->next) {
        if (!can_be_joined(field_text(role)))
            return true;
        size += role->size + 1;
    }
    char *joined = allocate(size, error);
    if (!joined)
        return false;
    char *end = joined;
    *end = '\0';
    for (const struct field *role = roles->items; role; role = role->next)
        end = stpcpy(stpcpy(end, role->text), role->next ? "," : "");
    warren_message_set_header(message, HEADER_ROLES, joined);
    free(joined);
    return true;
}

/* A broker may overwrite the timestamps, and the receiver needs them to check the signature. */
static void save_timestamps(warren_message *message) {
    warren_message_remove_header(message, HEADER_ORIGINAL_TIMESTAMP);
    warren_message_remove_header(message, HEADER_ORIGINAL_MILLISECONDS);
    timestamps_save(message);
}

static bool sign(struct builtin_interceptor *builtin, const warren_envelope *envelope,
                 warren_error *refusal) {
    struct signature signature = {0};
    const bool may_be_retained = envelope->exchange != NULL;
    if ((may_be_retained && !join_roles(envelope->message, refusal)) ||
        !compute(signing_of(builtin), envelope, timestamps_of(envelope->message), &signature,
                 refusal))
        return false;
    save_timestamps(envelope->message);
    char text[SIGNATURE_SIZE];
    text_format(text, sizeof text, SIGNATURE_PREFIX "%s:%s", signature.key_id, signature.mac);
    return warren_message_set_header(envelope->message, HEADER_SIGNATURE, text) ||
           message_check(envelope->message, SIZE_MAX, refusal);
}

/* ---- Inbound ---- */

static bool parse(const char *text, struct signature *signature) {
    if (!text_starts_with(text, SIGNATURE_PREFIX))
        return false;
    const char *id = text + strlen(SIGNATURE_PREFIX);
    const size_t length = key_id_span(id);
    if (!length || length > WARREN_KEY_ID_MAX || id[length] != ':' ||
        strlen(id + length + 1) != MAC_TEXT_SIZE - 1)
        return false;
    memcpy(signature->key_id, id, length);
    signature->key_id[length] = '\0';
    memcpy(signature->mac, id + length + 1, MAC_TEXT_SIZE);
    return true;
}

static bool refuse_signature(warren_error *refusal, const char *reason) {
    return warren_error_set(refusal, CODE_UNAUTHORIZED, "bad_signature", "%s", reason);
}

/* The handler gets the timestamps that were signed, since anybody could have set the others. */
static bool restore_timestamps(warren_message **message, struct timestamps timestamps,
                               warren_error *refusal) {
    if (!timestamps_may_be_brokers(*message))
        return true;
    warren_message *restored = message_clone(*message);
    timestamps_restore(restored, timestamps);
    return message_replace_if(message_check(restored, SIZE_MAX, refusal), message, restored);
}

static bool check(struct signing *signing, const warren_envelope *envelope,
                  const struct field *header, warren_message **message, warren_error *refusal) {
    struct signature given;
    if (field_find(header->next, HEADER_SIGNATURE))
        return refuse_signature(refusal, "the message has two signatures");
    if (!parse(field_text(header), &given))
        return refuse_signature(refusal, "the signature is not " SIGNATURE_PREFIX
                                         "KEY_ID:MAC with a base64 MAC of 32 bytes");
    struct timestamp_candidates candidates;
    signed_timestamps_list(&candidates, envelope);
    for (size_t i = 0; i < candidates.count; i++) {
        struct signature expected = given;
        if (!compute(signing, envelope, candidates.items[i], &expected, refusal))
            return refusal->kind == WARREN_INVALID && refuse_signature(refusal, refusal->message);
        if (CRYPTO_memcmp(given.mac, expected.mac, sizeof given.mac) == 0)
            return restore_timestamps(message, candidates.items[i], refusal);
    }
    return warren_error_set(refusal, CODE_UNAUTHORIZED, "bad_signature",
                            "the signature does not match: the message was changed, or its sender "
                            "and \"%s\" have different secrets for the key \"%s\"",
                            signing->process->name, given.key_id);
}

/*
 * Removes the identity headers from an unsigned message. Otherwise the handler's own calls would
 * pass them on under this process's signature.
 */
static bool remove_identity(warren_message **message, warren_error *refusal) {
    warren_message *anonymous = message_clone(*message);
    warren_message_remove_header(anonymous, HEADER_ACTOR);
    warren_message_remove_header(anonymous, HEADER_ROLES);
    warren_message_remove_header(anonymous, HEADER_SENDER);
    return message_replace_if(message_check(anonymous, SIZE_MAX, refusal), message, anonymous);
}

/*
 * Adds the text of an unverified failure reply to the error. If caller and server have different
 * keys, the caller cannot verify the very reply that says so.
 */
static void quote_failure(warren_message *failure, warren_error *refusal) {
    warren_error unverified;
    failure_to_error(failure, &unverified);
    const warren_error own = *refusal;
    warren_error_set(refusal, own.code, own.name, "%s (unverified, it says: %d %s: %s)",
                     own.message, unverified.code, unverified.name, unverified.message);
}

static bool verify(struct builtin_interceptor *builtin, const warren_envelope *envelope,
                   warren_message **message, warren_error *refusal) {
    struct signing *signing = signing_of(builtin);
    const struct field *header = field_find(envelope->message->headers, HEADER_SIGNATURE);
    if (!header && signing->accepts_unsigned)
        return remove_identity(message, refusal);
    warren_error reason;
    if (!header)
        warren_error_set(&reason, CODE_UNAUTHORIZED, "unsigned",
                         "the message is not signed, and \"%s\" accepts only signed ones",
                         signing->process->name);
    else if (check(signing, envelope, header, message, &reason))
        return true;
    if (envelope->kind == WARREN_FAILURE_REPLY && reason.kind == WARREN_FAILED)
        quote_failure(envelope->message, &reason);
    return error_copy(refusal, &reason);
}

/* ---- Setting up ---- */

static void destroy(struct attachment *attachment) {
    struct signing *signing = CONTAINER_OF(attachment, struct signing, builtin.attachment);
    keyring_clear(&signing->keyring);
    pthread_mutex_destroy(&signing->lock);
    free(signing);
}

static void update(struct builtin_interceptor *builtin, struct builtin_interceptor *newer) {
    struct signing *signing = signing_of(builtin);
    pthread_mutex_lock(&signing->lock);
    const struct keyring old = signing->keyring;
    signing->keyring = signing_of(newer)->keyring;
    signing->accepts_unsigned = signing_of(newer)->accepts_unsigned;
    pthread_mutex_unlock(&signing->lock);
    signing_of(newer)->keyring = old;
}

/* Returns a new signing state with no keys. */
static struct signing *signing_new(const warren_process *process,
                                   const warren_signing_options *options, warren_error *error) {
    if (!process_on_node_given(process, error) || (options && !options_known(options, error)))
        return NULL;
    struct signing *signing = allocate(sizeof *signing, error);
    if (!signing)
        return NULL;
    *signing = (struct signing){
        .builtin = {.attachment.destroy = destroy,
                    .inbound = verify,
                    .outbound = sign,
                    .update = update},
        .process = process,
        .accepts_unsigned = options && options->accept_unsigned,
    };
    pthread_mutex_init(&signing->lock, NULL);
    return signing;
}

static bool add_keys(struct keyring *keyring, const warren_signing_key *keys, warren_error *error) {
    for (size_t i = 0; keys && (keys[i].id || keys[i].secret); i++)
        if (!keyring_add(keyring, &keys[i], error))
            return error_prefix(error, "keys[%zu]", i);
    return keyring->count || error_set(error, WARREN_INVALID, "there is no key to sign with");
}

/* Takes ownership of `signing`. */
static bool install(warren_process *process, struct signing *signing, bool has_keys,
                    warren_error *error) {
    if (has_keys)
        return interceptors_install(process, BUILTIN_SIGNING, &signing->builtin, error);
    destroy(&signing->builtin.attachment);
    return false;
}

bool warren_sign_with(warren_process *process, const warren_signing_key *keys,
                      const warren_signing_options *options, warren_error *error) {
    struct signing *signing = signing_new(process, options, error);
    return signing && install(process, signing, add_keys(&signing->keyring, keys, error), error);
}

bool warren_sign_with_file(warren_process *process, const char *path,
                           const warren_signing_options *options, warren_error *error) {
    struct signing *signing = signing_new(process, options, error);
    return signing &&
           install(process, signing, keyring_read(&signing->keyring, path, error), error);
}
