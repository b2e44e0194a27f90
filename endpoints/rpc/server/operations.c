/* A server's own copy of its operations. Only what is atomic changes, so any thread may use it. */
#include "endpoints/rpc/server/operations.h"

#include "core/error.h"
#include "core/text.h"
#include "dispatch/task.h"

#include <string.h>

static bool copy_text(struct arena *arena, const char **text, warren_error *error) {
    if (!*text)
        return true;
    *text = arena_copy(arena, *text, strlen(*text));
    return *text || error_no_memory(error);
}

static bool add(struct operation_table *interface, const warren_operation *declared, void *state,
                warren_error *error) {
    if (!options_known(declared, error) || !task_check_stack_size(declared->stack_size, error))
        return false;
    if (!declared->handler)
        return error_set(error, WARREN_INVALID, "it has no handler");
    if (operation_table_find(interface, declared->name))
        return error_set(error, WARREN_INVALID, "it is declared twice");
    if (declared->catch_all && interface->catch_all)
        return error_set(error, WARREN_INVALID, "\"%s\" is the catch-all already",
                         interface->catch_all->declared.name);
    struct arena *arena = &interface->arena;
    struct operation *operation = &interface->operations[interface->count++];
    *operation = (struct operation){.declared = *declared};
    interface->streams |= declared->streams;
    if (declared->catch_all)
        interface->catch_all = operation;
    if (!declared->state)
        operation->declared.state = state;
    return copy_text(arena, &operation->declared.name, error) &&
           copy_text(arena, &operation->declared.params, error) &&
           copy_text(arena, &operation->declared.description, error) &&
           (!declared->params || params_parse(&operation->params, declared->params, arena, error));
}

bool operation_table_copy(struct operation_table *interface, const warren_operation *operations,
                          void *state, warren_error *error) {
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
        if (!add(interface, &operations[i], state, error))
            return error_prefix(error, "operation \"%s\"", operations[i].name);
    }
    return true;
}

void operation_table_free(struct operation_table *interface) {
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
