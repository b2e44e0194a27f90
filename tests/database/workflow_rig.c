/* Steps that record their effects, on the thread of their transaction. */
#include "database/workflow_rig.h"

#include <sqlite3.h>

enum { CODE_PAYMENT_REQUIRED = 402 };

void effects_create(struct store store) {
    store_run(store, "CREATE TABLE effects (id TEXT PRIMARY KEY, words TEXT NOT NULL)");
}

void effects_add(const char *id, const char *prefix, const char *name) {
    char *literal = sqlite3_mprintf("%Q", id);
    store_run(store_current(),
              "INSERT INTO effects VALUES (%s, '%s%s') ON CONFLICT (id) "
              "DO UPDATE SET words = effects.words || ' ' || excluded.words",
              literal, prefix, name);
    sqlite3_free(literal);
}

const char *effects_of(struct store store, const char *id) {
    char *literal = sqlite3_mprintf("%Q", id);
    const char *words = store_text(store, "SELECT words FROM effects WHERE id = %s", literal);
    sqlite3_free(literal);
    return words;
}

bool record_step(const warren_step_context *context, void *state, warren_error *error) {
    effects_add(context->id, "", context->step);
    return true;
}

bool record_compensation(const warren_step_context *context, void *state, warren_error *error) {
    effects_add(context->id, "-", context->step);
    return true;
}

bool decline(const warren_step_context *context, void *state, warren_error *error) {
    record_step(context, state, error);
    json_object_set_new(context->data, "declined", json_true());
    return warren_error_set(error, CODE_PAYMENT_REQUIRED, "declined", "the card was declined");
}
