/* The roles that each operation of a process requires. Any thread, under the lock here. */
#include "core/container.h"
#include "core/error.h"
#include "endpoints/security/interceptors.h"

#include <string.h>
#include <warren/security.h>

struct role {
    struct role *next;
    const char *name;
};

struct rule {
    struct rule *next;
    const char *operation;
    warren_audience audience;
    const char *listed; /* The roles as they were written, for errors. */
    struct role *roles;
};

struct rulebook {
    struct rule *rules;
    struct arena arena;
};

struct access {
    struct stock_interceptor stock;
    pthread_mutex_t lock;
    struct rulebook book;
};

static struct access *access_of(struct stock_interceptor *stock) {
    return CONTAINER_OF(stock, struct access, stock);
}

static const struct rule *find_rule(const struct rulebook *book, const char *operation) {
    const struct rule *rule = book->rules;
    while (rule && strcmp(rule->operation, operation) != 0)
        rule = rule->next;
    return rule;
}

/* ---- Checking ---- */

static bool check(const struct rulebook *book, const warren_envelope *envelope,
                  warren_message *message, warren_error *refusal) {
    const char *operation = envelope->operation;
    const struct rule *rule = find_rule(book, operation);
    if (!rule)
        return warren_error_set(refusal, CODE_FORBIDDEN, NULL,
                                "\"%s\" has no role rule for \"%s\", so nobody may call it",
                                envelope->destination, operation);
    if (rule->audience == WARREN_ANYONE)
        return true;
    const warren_conversation request = {.message = message};
    const char *actor = warren_conversation_actor(&request);
    if (!actor || !*actor)
        return warren_error_set(refusal, CODE_UNAUTHORIZED, NULL,
                                "\"%s\" needs an actor, and the request has none", operation);
    for (const struct role *role = rule->roles; role; role = role->next)
        if (warren_conversation_has_role(&request, role->name))
            return true;
    return rule->audience == WARREN_ANY_ACTOR ||
           warren_error_set(refusal, CODE_FORBIDDEN, NULL,
                            "\"%s\" needs a role that \"%s\" does not have: %s", operation, actor,
                            rule->listed);
}

static bool admit(struct stock_interceptor *stock, const warren_envelope *envelope,
                  warren_message **message, warren_error *refusal) {
    /* A request that names no operation has no handler, and gets a 400 that says so. */
    if (envelope->kind != WARREN_REQUEST || !envelope->operation)
        return true;
    struct access *access = access_of(stock);
    pthread_mutex_lock(&access->lock);
    const bool is_allowed = check(&access->book, envelope, *message, refusal);
    pthread_mutex_unlock(&access->lock);
    return is_allowed;
}

/* ---- Setting up ---- */

static bool split_roles(struct arena *arena, struct rule *rule, warren_error *error) {
    for (const char *text = rule->listed; *(text += strspn(text, ", "));
         text += strcspn(text, ",")) {
        size_t length = strcspn(text, ",");
        while (text[length - 1] == ' ')
            length--;
        struct role *role = arena_allocate(arena, sizeof *role);
        const char *name = arena_copy(arena, text, length);
        if (!role || !name)
            return error_no_memory(error);
        *role = (struct role){rule->roles, name};
        rule->roles = role;
    }
    return true;
}

static bool check_audience(const struct rule *rule, warren_error *error) {
    if ((unsigned)rule->audience > WARREN_ANYONE)
        return error_set(error, WARREN_INVALID, "%d is not an audience to allow",
                         (int)rule->audience);
    if (rule->audience != WARREN_ROLE_HOLDERS)
        return !rule->roles || error_set(error, WARREN_INVALID, "it has both .roles and .allow");
    return rule->roles ||
           error_set(error, WARREN_INVALID,
                     "it names no role; to need none, set .allow to WARREN_ANY_ACTOR or "
                     "WARREN_ANYONE");
}

static bool add_rule(struct rulebook *book, const warren_role_rule *given, warren_error *error) {
    if (!given->operation)
        return error_set(error, WARREN_INVALID, "it names no operation");
    if (!options_known(given, error) || !name_check(given->operation, "operation", error))
        return false;
    if (find_rule(book, given->operation))
        return error_set(error, WARREN_INVALID, "\"%s\" has a rule already", given->operation);
    const char *roles = given->roles ? given->roles : "";
    struct rule *rule = arena_allocate(&book->arena, sizeof *rule);
    if (!rule)
        return error_no_memory(error);
    *rule = (struct rule){
        .next = book->rules,
        .operation = arena_copy(&book->arena, given->operation, strlen(given->operation)),
        .audience = given->allow,
        .listed = arena_copy(&book->arena, roles, strlen(roles)),
    };
    if (!rule->operation || !rule->listed)
        return error_no_memory(error);
    book->rules = rule;
    return split_roles(&book->arena, rule, error) && check_audience(rule, error);
}

static bool add_rules(struct rulebook *book, const warren_role_rule *rules, warren_error *error) {
    if (!rules)
        return error_set(error, WARREN_INVALID, "the rules are NULL");
    for (size_t i = 0; rules[i].operation || rules[i].roles || rules[i].allow; i++)
        if (!add_rule(book, &rules[i], error))
            return error_prefix(error, "rules[%zu]", i);
    return true;
}

static void update(struct stock_interceptor *stock, struct stock_interceptor *newer) {
    struct access *access = access_of(stock);
    pthread_mutex_lock(&access->lock);
    const struct rulebook old = access->book;
    access->book = access_of(newer)->book;
    pthread_mutex_unlock(&access->lock);
    access_of(newer)->book = old;
}

static void destroy(struct attachment *attachment) {
    struct access *access = CONTAINER_OF(attachment, struct access, stock.attachment);
    arena_free(&access->book.arena);
    pthread_mutex_destroy(&access->lock);
    free(access);
}

bool warren_require_roles(warren_process *process, const warren_role_rule *rules,
                          warren_error *error) {
    struct access *access =
        process_on_node_given(process, error) ? allocate(sizeof *access, error) : NULL;
    if (!access)
        return false;
    *access = (struct access){
        .stock = {.attachment.destroy = destroy, .admit = admit, .update = update},
    };
    pthread_mutex_init(&access->lock, NULL);
    if (add_rules(&access->book, rules, error))
        return interceptors_install(process, STOCK_ROLES, &access->stock, error);
    destroy(&access->stock.attachment);
    return false;
}
