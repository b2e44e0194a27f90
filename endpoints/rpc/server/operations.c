/* A server's own copy of its operations. Only what is atomic changes, so any thread may use it. */
#include "endpoints/rpc/server/operations.h"

#include "core/error.h"
#include "core/json_text.h"
#include "core/text.h"
#include "dispatch/task.h"

#include <stdlib.h>
#include <string.h>

/* Such a name needs no escapes in a reference, and AsyncAPI allows no other. */
#define SCHEMA_NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-"

static bool copy_text(struct arena *arena, const char **text, warren_error *error) {
    if (!*text)
        return true;
    *text = arena_copy(arena, *text, strlen(*text));
    return *text || error_no_memory(error);
}

static bool copy_state(struct operation *operation, warren_error *error) {
    warren_operation *declared = &operation->declared;
    if (!declared->state_size)
        return true;
    operation->state_copy = allocate(declared->state_size, error);
    if (operation->state_copy)
        declared->state = memcpy(operation->state_copy, declared->state, declared->state_size);
    return operation->state_copy != NULL;
}

static bool check_schema_name(const struct operation_table *interface, const char *name,
                              warren_error *error) {
    return !name || json_object_get(interface->schemas, name) ||
           error_set(error, WARREN_INVALID, "\"%s\" is not among the server's schemas", name);
}

static bool add(struct operation_table *interface, const warren_operation *declared, void *state,
                warren_error *error) {
    if (!options_known(declared, error) || !task_check_stack_size(declared->stack_size, error) ||
        !state_size_check(declared->state, declared->state_size, error) ||
        !check_schema_name(interface, declared->input, error) ||
        !check_schema_name(interface, declared->output, error))
        return false;
    if (!declared->handler)
        return error_set(error, WARREN_INVALID, "it has no handler");
    if (declared->transactional && (declared->as_task || declared->streams))
        return error_set(error, WARREN_INVALID,
                         "transactional cannot go with %s, since a transaction ends when its "
                         "handler returns",
                         declared->as_task ? "as_task" : "streams");
    if (operation_table_find(interface, declared->name))
        return error_set(error, WARREN_INVALID, "it is declared twice");
    if (declared->catch_all && interface->catch_all)
        return error_set(error, WARREN_INVALID, "\"%s\" is the catch-all already",
                         interface->catch_all->declared.name);
    struct arena *arena = &interface->arena;
    struct operation *operation = &interface->operations[interface->count++];
    *operation = (struct operation){.declared = *declared};
    interface->streams |= declared->streams;
    interface->has_transactions |= declared->transactional;
    if (declared->catch_all)
        interface->catch_all = operation;
    if (!declared->state)
        operation->declared.state = state;
    if (declared->params && !params_parse(&operation->params, declared->params, arena, error))
        return false;
    operation->params.ignores_unknown = declared->ignore_unknown_arguments;
    return copy_state(operation, error) && copy_text(arena, &operation->declared.name, error) &&
           copy_text(arena, &operation->declared.input, error) &&
           copy_text(arena, &operation->declared.output, error) &&
           copy_text(arena, &operation->declared.params, error) &&
           copy_text(arena, &operation->declared.description, error);
}

static bool parse_schemas(struct operation_table *interface, const char *text,
                          warren_error *error) {
    interface->schemas = json_text_parse(text, strlen(text), error);
    if (!interface->schemas)
        return error_prefix(error, "schemas");
    const char *name = NULL;
    json_t *schema = NULL;
    json_object_foreach(interface->schemas, name, schema) {
        if (!*name || name[strspn(name, SCHEMA_NAME_CHARACTERS)])
            return error_set(error, WARREN_INVALID,
                             "the name of a schema has only ASCII letters, digits and \"._-\", "
                             "unlike \"%s\"",
                             name);
    }
    return json_is_object(interface->schemas) ||
           error_set(error, WARREN_INVALID, "schemas is not a JSON object");
}

bool operation_table_copy(struct operation_table *interface, const warren_operation *operations,
                          const warren_rpc_server_options *options, warren_error *error) {
    interface->description = options->description;
    if (!copy_text(&interface->arena, &interface->description, error) ||
        (options->schemas && !parse_schemas(interface, options->schemas, error)))
        return false;
    size_t count = 0;
    while (operations && (operations[count].name || operations[count].handler))
        count++;
    if (count == 0)
        return error_set(error, WARREN_INVALID, "a server needs at least one operation");
    interface->operations =
        arena_allocate(&interface->arena, count * sizeof *interface->operations);
    if (!interface->operations)
        return error_no_memory(error);
    for (size_t i = 0; i < count; i++) {
        if (!name_check(operations[i].name, "operation's name", error))
            return false;
        if (!add(interface, &operations[i], options->state, error))
            return error_prefix(error, "operation \"%s\"", operations[i].name);
    }
    return true;
}

void operation_table_warn(const struct operation_table *interface, const char *service,
                          struct log *log) {
    for (size_t i = 0; i < interface->count; i++) {
        const struct operation *operation = &interface->operations[i];
        const struct param *path = operation->params.first_path;
        if (path)
            log_write(log, WARREN_LOG_WARNING, NULL, "%s.%s: \"%s\" " NOT_A_PATH, service,
                      operation->declared.name, path->name);
    }
}

void operation_table_free(struct operation_table *interface) {
    for (size_t i = 0; i < interface->count; i++)
        free(interface->operations[i].state_copy);
    json_decref(interface->schemas);
    arena_free(&interface->arena);
}

struct operation *operation_table_find(const struct operation_table *interface, const char *name) {
    for (size_t i = 0; name && i < interface->count; i++)
        if (strcmp(interface->operations[i].declared.name, name) == 0)
            return &interface->operations[i];
    return NULL;
}

void operation_table_list(const struct operation_table *interface, char *buffer, size_t size) {
    size_t used = 0;
    for (size_t i = 0; i < interface->count; i++) {
        if (!text_format(buffer + used, size - used, "%s%s", i ? ", " : "",
                         interface->operations[i].declared.name))
            return;
        used += strlen(buffer + used);
    }
}
