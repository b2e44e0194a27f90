/* The commands that declare and bind a queue or an exchange. One thread at a time owns a set. */
#include "channel/declarations.h"

#include "core/error.h"

#include <stddef.h>
#include <stdlib.h>
#include <string.h>

/* A declaration starts with the key of the index: the hash, the command's kind and its names. */
enum { KEY_SIZE = offsetof(struct declaration, command.key) + NAME_SIZE };
_Static_assert(KEY_SIZE == sizeof(uint64_t) + sizeof(enum command_kind) + 3 * (size_t)NAME_SIZE,
               "nothing else lies among the hash, the kind and the names");

static int add_to_hash(const char *text, size_t size, void *hash) {
    *(uint64_t *)hash = hash_bytes(*(uint64_t *)hash, text, size);
    return 0;
}

static bool hash_arguments(const struct command *command, uint64_t *hash, warren_error *error) {
    if (command->kind == COMMAND_DECLARE_QUEUE || command->kind == COMMAND_DECLARE_EXCHANGE ||
        json_object_size(command->arguments) == 0)
        return true;
    *hash = HASH_OF_NOTHING;
    return json_dump_callback(command->arguments, add_to_hash, hash, JSON_SORT_KEYS) == 0 ||
           error_set(error, WARREN_INVALID,
                     "a binding's arguments are not UTF-8, or memory ran out");
}

static void pad_with_zeros(char name[NAME_SIZE]) {
    const size_t length = strlen(name);
    memset(name + length, 0, NAME_SIZE - length);
}

struct declaration *declaration_new(const struct command *command, warren_error *error) {
    uint64_t hash = 0;
    struct declaration *declaration =
        hash_arguments(command, &hash, error) ? allocate(sizeof *declaration, error) : NULL;
    if (!declaration)
        return NULL;
    *declaration = (struct declaration){.arguments_hash = hash, .command = *command};
    pad_with_zeros(declaration->command.queue);
    pad_with_zeros(declaration->command.exchange);
    pad_with_zeros(declaration->command.key);
    json_incref(command->arguments);
    return declaration;
}

void declaration_enqueue(struct declaration *declaration, struct declaration_list *list) {
    if (declaration->queued_in)
        TAILQ_REMOVE(declaration->queued_in, declaration, queue_link);
    declaration->queued_in = list;
    if (list)
        TAILQ_INSERT_TAIL(list, declaration, queue_link);
}

static void destroy(struct declaration *declaration) {
    declaration_enqueue(declaration, NULL);
    json_decref(declaration->command.arguments);
    free(declaration);
}

void declaration_free(struct declaration *declaration) {
    /* It keeps its place among the commands that were sent, until its answer comes. */
    if (declaration->is_sent)
        declaration->state = DECLARATION_DROPPED;
    else
        destroy(declaration);
}

bool declaration_list_add(struct declaration_list *list, const struct command *command,
                          warren_error *error) {
    struct declaration *declaration = declaration_new(command, error);
    if (declaration)
        TAILQ_INSERT_TAIL(list, declaration, link);
    return declaration != NULL;
}

struct declaration *declaration_list_take(struct declaration_list *list) {
    struct declaration *first = TAILQ_FIRST(list);
    if (first)
        TAILQ_REMOVE(list, first, link);
    return first;
}

void declaration_list_clear(struct declaration_list *list) {
    for (struct declaration *declaration = TAILQ_FIRST(list), *next = NULL; declaration;
         declaration = next) {
        next = TAILQ_NEXT(declaration, link);
        declaration_free(declaration);
    }
    TAILQ_INIT(list);
}

void declarations_init(struct declarations *declarations) {
    *declarations = (struct declarations){0};
    TAILQ_INIT(&declarations->kept);
    TAILQ_INIT(&declarations->changes);
    TAILQ_INIT(&declarations->refused);
}

static struct declaration *find(const struct declarations *declarations, const void *key) {
    struct declaration *kept = NULL;
    HASH_FIND(hh, declarations->index, key, KEY_SIZE, kept);
    if (kept || !declarations->unindexed)
        return kept;
    TAILQ_FOREACH(kept, &declarations->kept, link) {
        if (memcmp((const void *)kept, key, KEY_SIZE) == 0)
            break;
    }
    return kept;
}

/* The broker has already accepted it, so this must not fail. */
static void keep(struct declarations *declarations, struct declaration *declaration) {
    declaration->state = DECLARATION_KEPT;
    TAILQ_INSERT_TAIL(&declarations->kept, declaration, link);
    HASH_ADD(hh, declarations->index, arguments_hash, KEY_SIZE, declaration);
    declarations->unindexed += !HASH_WAS_ADDED(declaration);
}

static void forget(struct declarations *declarations, struct declaration *kept) {
    if (HASH_WAS_ADDED(kept))
        HASH_DELETE(hh, declarations->index, kept);
    else
        declarations->unindexed--;
    TAILQ_REMOVE(&declarations->kept, kept, link);
    declaration_free(kept);
}

struct declaration *declarations_find_exchange(const struct declarations *declarations,
                                               const char *name) {
    struct declaration key = {.command.kind = COMMAND_DECLARE_EXCHANGE};
    text_format(key.command.exchange, NAME_SIZE, "%s", name);
    return find(declarations, &key);
}

static bool can_create(const struct command *command) {
    return !command->passive || command->creates_if_missing;
}

struct declaration *declarations_record(struct declarations *declarations,
                                        struct declaration *declaration) {
    const enum command_kind kind = declaration->command.kind;
    const bool is_removal = kind == COMMAND_UNBIND || kind == COMMAND_UNBIND_EXCHANGE;
    if (is_removal)
        declaration->command.kind = kind == COMMAND_UNBIND ? COMMAND_BIND : COMMAND_BIND_EXCHANGE;
    struct declaration *kept = find(declarations, declaration);
    if (!kept && !is_removal) {
        keep(declarations, declaration);
        return declaration;
    }
    if (kept && is_removal) {
        forget(declarations, kept);
    } else if (kept && !command_binds(&kept->command) && can_create(&declaration->command)) {
        /* The older one may be passive, or describe something that has been deleted since. */
        const struct command older = kept->command;
        kept->command = declaration->command;
        declaration->command = older;
    }
    destroy(declaration);
    return is_removal ? NULL : kept;
}

bool declarations_add(struct declarations *declarations, const struct command *command,
                      warren_error *error) {
    struct declaration *declaration = declaration_new(command, error);
    if (declaration)
        declarations_record(declarations, declaration);
    return declaration != NULL;
}

void declarations_clear(struct declarations *declarations) {
    HASH_CLEAR(hh, declarations->index);
    declarations->unindexed = 0;
    declaration_list_clear(&declarations->kept);
    declaration_list_clear(&declarations->changes);
}
