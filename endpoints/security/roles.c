/*
 * Checks that a request's actor has a role that the operation requires. Any thread may check or
 * replace the rules, under `lock`.
 */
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

struct rule_set {
    struct rule *rules;
    struct arena arena;
};

struct role_checker {
    struct builtin_interceptor builtin;
    pthread_mutex_t lock;
    struct rule_set rule_set;
};

static struct role_checker *role_checker_of(struct builtin_interceptor *builtin) {
    return CONTAINER_OF(builtin, struct role_checker, builtin);
}

static const struct rule *find_rule(const struct rule_set *rule_set, const char *operation) {
    const struct rule *rule = rule_set->rules;
    while (rule && strcmp(rule->operation, operation) != 0)
        rule = rule->next;
    return rule;
}

/* ---- Checking ---- */

static bool check(const struct rule_set *rule_set, const warren_envelope *envelope,
                  warren_message *message, warren_error *refusal) {
    const char *operation = envelope->operation;
    const struct rule *rule = find_rule(rule_set, operation);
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

static bool inbound(struct builtin_interceptor *builtin, const warren_envelope *envelope,
                    warren_message **message, warren_error *refusal) {
    /* A request without an operation reaches no handler: the server answers it with a 400. */
    if (envelope->kind != WARREN_REQUEST || !envelope->operation)
        return true;
    struct role_checker *role_checker = role_checker_of(builtin);
    pthread_mutex_lock(&role_checker->lock);
    const bool is_allowed = check(&role_checker->rule_set, envelope, *message, refusal);
    pthread_mutex_unlock(&role_checker->lock);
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

static bool add_rule(struct rule_set *rule_set, const warren_role_rule *given,
                     warren_error *error) {
    if (!given->operation)
        return error_set(error, WARREN_INVALID, "it names no operation");
    if (!options_known(given, error) || !name_check(given->operation, "operation", error))
        return false;
    if (find_rule(rule_set, given->operation))
        return error_set(error, WARREN_INVALID, "\"%s\" has a rule already", given->operation);
    const char *roles = given->roles ? given->roles : "";
    struct rule *rule = arena_allocate(&rule_set->arena, sizeof *rule);
    if (!rule)
        return error_no_memory(error);
    *rule = (struct rule){
        .next = rule_set->rules,
        .operation = arena_copy(&rule_set->arena, given->operation, strlen(given->operation)),
        .audience = given->allow,
        .listed = arena_copy(&rule_set->arena, roles, strlen(roles)),
    };
    if (!rule->operation || !rule->listed)
        return error_no_memory(error);
    rule_set->rules = rule;
    return split_roles(&rule_set->arena, rule, error) && check_audience(rule, error);
}

static bool add_rules(struct rule_set *rule_set, const warren_role_rule *rules,
                      warren_error *error) {
    if (!rules)
        return error_set(error, WARREN_INVALID, "the rules are NULL");
    for (size_t i = 0; rules[i].operation || rules[i].roles || rules[i].allow; i++)
        if (!add_rule(rule_set, &rules[i], error))
            return error_prefix(error, "rules[%zu]", i);
    return true;
}

static void update(struct builtin_interceptor *builtin, struct builtin_interceptor *newer) {
    struct role_checker *role_checker = role_checker_of(builtin);
    pthread_mutex_lock(&role_checker->lock);
    const struct rule_set old = role_checker->rule_set;
    role_checker->rule_set = role_checker_of(newer)->rule_set;
    pthread_mutex_unlock(&role_checker->lock);
    role_checker_of(newer)->rule_set = old;
}

static void destroy(struct attachment *attachment) {
    struct role_checker *role_checker =
        CONTAINER_OF(attachment, struct role_checker, builtin.attachment);
    arena_free(&role_checker->rule_set.arena);
    pthread_mutex_destroy(&role_checker->lock);
    free(role_checker);
}

bool warren_require_roles(warren_process *process, const warren_role_rule *rules,
                          warren_error *error) {
    struct role_checker *role_checker =
        process_on_node_given(process, error) ? allocate(sizeof *role_checker, error) : NULL;
    if (!role_checker)
        return false;
    *role_checker = (struct role_checker){
        .builtin = {.attachment.destroy = destroy, .inbound = inbound, .update = update},
    };
    pthread_mutex_init(&role_checker->lock, NULL);
    if (add_rules(&role_checker->rule_set, rules, error))
        return interceptors_install(process, BUILTIN_ROLES, &role_checker->builtin, error);
    destroy(&role_checker->builtin.attachment);
    return false;
}
