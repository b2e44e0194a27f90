/* The credentials of one URL. The lock guards `latest` and `warning`; the rest does not change. */
#include "transport/credential_source.h"

#include "core/container.h"
#include "core/error.h"
#include "transport/login_file.h"

#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

struct credential_source {
    struct refcount refs;          /* A read may outlive the node. */
    struct credential_files files; /* Those that are read again. Their paths are in `paths`. */
    struct {
        char login[PATH_MAX], authorities[PATH_MAX], certificate[PATH_MAX], key[PATH_MAX];
    } paths;
    bool has_login_file;
    struct token_source *tokens;
    pthread_mutex_t lock;
    struct credentials latest;
    char warning[WARREN_ERROR_MESSAGE_SIZE];
};

/* ---- Reading ---- */

static bool read_login(struct credential_source *source, const struct credential_files *files,
                       warren_error *error) {
    struct credentials *read = calloc(1, sizeof *read);
    if (!read)
        return error_no_memory(error);
    const bool is_read = login_file_read(files->login, files->login_has_user, read, error);
    if (is_read) {
        pthread_mutex_lock(&source->lock);
        if (files->login_has_user)
            memcpy(source->latest.user, read->user, sizeof read->user);
        memcpy(source->latest.password, read->password, sizeof read->password);
        pthread_mutex_unlock(&source->lock);
    }
    credentials_clear(read);
    free(read);
    return is_read ||
           error_prefix(error, "cannot use the %s %s",
                        files->login_has_user ? "credentials_file" : "password_file", files->login);
}

static bool read_tls(struct credential_source *source, const struct credential_files *files,
                     warren_error *error) {
    struct ssl_ctx_st *context = tls_context_new(&files->tls, error);
    if (!context)
        return false;
    pthread_mutex_lock(&source->lock);
    struct ssl_ctx_st *replaced = source->latest.tls;
    source->latest.tls = context;
    pthread_mutex_unlock(&source->lock);
    tls_context_free(replaced);
    return true;
}

struct reading {
    struct blocking_call call;
    struct credential_source *source;
    enum credential_parts parts;
    warren_error error;
};

static void run(struct blocking_call *call) {
    struct reading *reading = CONTAINER_OF(call, struct reading, call);
    struct credential_source *source = reading->source;
    if (source->files.uses_tls && reading->parts == CREDENTIAL_ALL) {
        read_tls(source, &source->files, &reading->error);
        tls_end_thread();
    }
    if (source->files.login)
        read_login(source, &source->files, &reading->error);
    if (source->tokens)
        token_source_refresh(source->tokens, &reading->error);
    pthread_mutex_lock(&source->lock);
    if (reading->error.kind == WARREN_OK)
        source->warning[0] = '\0';
    pthread_mutex_unlock(&source->lock);
}

static const struct reading *reading_of(const struct blocking_call *call) {
    return CONTAINER_OF(call, const struct reading, call);
}

static bool is_same(const struct blocking_call *call, const struct blocking_call *other) {
    return reading_of(call)->source == reading_of(other)->source &&
           reading_of(call)->parts == reading_of(other)->parts;
}

static void destroy(struct blocking_call *call) {
    struct reading *reading = CONTAINER_OF(call, struct reading, call);
    credential_source_release(reading->source);
    free(reading);
}

struct blocking_wait *credential_source_read(struct credential_source *source,
                                             enum credential_parts parts, struct loop *loop,
                                             blocking_call_done *done, void *owner,
                                             warren_error *error) {
    static const struct blocking_call_type type = {"warren-login", is_same, run, destroy};
    struct reading *reading = allocate(sizeof *reading, error);
    if (!reading)
        return NULL;
    refcount_add(&source->refs);
    *reading = (struct reading){.call.type = &type, .source = source, .parts = parts};
    return blocking_call_start(&reading->call, loop, done, owner, error);
}

bool credential_source_was_read(const struct blocking_call *call, warren_error *error) {
    return reading_of(call)->error.kind == WARREN_OK || error_copy(error, &reading_of(call)->error);
}

bool credential_source_can_change(const struct credential_source *source,
                                  enum credential_parts parts) {
    return source->files.login || source->tokens ||
           (source->files.uses_tls && parts == CREDENTIAL_ALL);
}

bool credential_source_latest(struct credential_source *source, struct credentials *credentials) {
    pthread_mutex_lock(&source->lock);
    credentials_copy(credentials, &source->latest);
    pthread_mutex_unlock(&source->lock);
    if (source->tokens)
        token_source_latest(source->tokens, credentials->password);
    return !source->tokens || *credentials->password;
}

void credential_source_user(struct credential_source *source, char user[NAME_SIZE]) {
    pthread_mutex_lock(&source->lock);
    memcpy(user, source->latest.user, NAME_SIZE);
    pthread_mutex_unlock(&source->lock);
}

void credential_source_invalidate(struct credential_source *source) {
    if (source->tokens)
        token_source_invalidate(source->tokens);
}

void credential_source_warn(struct credential_source *source, struct log *log, const char *cause,
                            const char *consequence) {
    pthread_mutex_lock(&source->lock);
    const bool is_new = strcmp(source->warning, cause) != 0;
    text_format(source->warning, sizeof source->warning, "%s", cause);
    pthread_mutex_unlock(&source->lock);
    if (is_new)
        log_write(log, WARREN_LOG_WARNING, NULL, "%s; %s", cause, consequence);
}

/* ---- Making and freeing ---- */

/*
 * Points `*path` at an absolute copy in `copy`, since the program may change its directory. Returns
 * false if the file can be read only once: a pipe, or a descriptor that may be closed and reused.
 */
static bool keep_path(const char **path, char copy[PATH_MAX]) {
    const char *given = *path;
    if (!given)
        return true;
    struct stat status;
    if (stat(given, &status) != 0 || !S_ISREG(status.st_mode) ||
        text_starts_with(given, "/dev/fd/") || text_starts_with(given, "/proc/self/fd/") ||
        strcmp(given, "/dev/stdin") == 0)
        return false;
    if (*given != '/' && !getcwd(copy, PATH_MAX))
        return false;
    *path = copy;
    const size_t length = strlen(copy);
    return text_format(copy + length, PATH_MAX - length, "%s%s", length ? "/" : "", given);
}

static void keep_files(struct credential_source *source, struct credential_files files) {
    struct tls_options *tls = &files.tls;
    if (!keep_path(&files.login, source->paths.login))
        files.login = NULL;
    files.uses_tls = (tls->authorities || tls->certificate) &&
                     keep_path(&tls->authorities, source->paths.authorities) &&
                     keep_path(&tls->certificate, source->paths.certificate) &&
                     keep_path(&tls->key, source->paths.key);
    if (!files.uses_tls)
        *tls = (struct tls_options){0};
    source->files = files;
}

struct credential_source *credential_source_new(const char *user, const char *password,
                                                const struct credential_files *files,
                                                warren_error *error) {
    struct credential_source *source = calloc(1, sizeof *source);
    if (!source) {
        error_no_memory(error);
        return NULL;
    }
    refcount_init(&source->refs, 1);
    pthread_mutex_init(&source->lock, NULL);
    text_format(source->latest.user, sizeof source->latest.user, "%s", user);
    text_format(source->latest.password, sizeof source->latest.password, "%s", password);
    if ((files->login && !read_login(source, files, error)) ||
        (files->uses_tls && !read_tls(source, files, error))) {
        credential_source_release(source);
        return NULL;
    }
    source->has_login_file = files->login != NULL;
    keep_files(source, *files);
    return source;
}

bool credential_source_use_tokens(struct credential_source *source, struct token_source *tokens,
                                  warren_error *error) {
    if (source->has_login_file)
        return error_set(error, WARREN_INVALID,
                         "the URL names a file for the password, and get_token is set too");
    source->tokens = token_source_ref(tokens);
    return true;
}

void credential_source_release(struct credential_source *source) {
    if (!source || !refcount_drop(&source->refs))
        return;
    token_source_release(source->tokens);
    credentials_clear(&source->latest);
    pthread_mutex_destroy(&source->lock);
    free(source);
}
