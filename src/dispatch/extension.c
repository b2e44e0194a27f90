/* Takes another library's object through its process's close. Safe on any thread. */
#include "dispatch/extension.h"

#include "core/container.h"
#include "core/error.h"
#include "dispatch/control.h"

static void free_extension(warren_extension *extension) {
    wait_group_destroy(&extension->transactions);
    process_release(extension->process);
    free(extension);
}

static void release(warren_extension *extension) {
    if (!refcount_drop(&extension->refs))
        return;
    if (extension->options.destroy)
        extension->options.destroy(extension->options.state);
    free_extension(extension);
}

/* ---- The process's database ---- */

static bool replace_database(warren_process *process, const warren_extension *expected,
                             warren_extension *replacement) {
    pthread_mutex_lock(&process->attachment_lock);
    const bool is_expected = process->database == expected;
    if (is_expected)
        process->database = replacement;
    pthread_mutex_unlock(&process->attachment_lock);
    return is_expected;
}

static bool become_database(warren_extension *extension, warren_error *error) {
    const warren_transaction_hooks *hooks = extension->options.transactions;
    warren_process *process = extension->process;
    if (!options_known(hooks, error))
        return false;
    if (!hooks->begin || !hooks->record || !hooks->store_reply || !hooks->commit ||
        !hooks->roll_back)
        return error_set(error, WARREN_INVALID, "one of the transaction hooks is NULL");
    if (process->is_basic)
        return error_set(error, WARREN_INVALID,
                         "a database needs a process of its own, not warren_basic");
    extension->hooks = *hooks;
    return replace_database(process, NULL, extension) ||
           error_set(error, WARREN_WRONG_STATE, "process \"%s\" has a database already",
                     process->name);
}

bool extension_has_database(warren_process *process) {
    pthread_mutex_lock(&process->attachment_lock);
    const bool has_one = process->database != NULL;
    pthread_mutex_unlock(&process->attachment_lock);
    return has_one;
}

warren_extension *extension_enter_database(warren_process *process, warren_error *error) {
    pthread_mutex_lock(&process->attachment_lock);
    warren_extension *extension = process->database;
    const bool has_entered = extension && wait_group_enter(&extension->transactions);
    if (has_entered)
        refcount_add(&extension->refs);
    pthread_mutex_unlock(&process->attachment_lock);
    if (!has_entered)
        error_set(error, WARREN_UNREACHABLE, "process \"%s\" has no open database", process->name);
    return has_entered ? extension : NULL;
}

void extension_leave(warren_extension *extension) {
    wait_group_leave(&extension->transactions);
    release(extension);
}

/* ---- Opening and closing ---- */

static void take_close_step(struct handle *handle, enum close_step step, instant deadline) {
    warren_extension *extension = CONTAINER_OF(handle, warren_extension, handle);
    const warren_extension_options *options = &extension->options;
    if (step == CLOSE_DRAIN && options->drain) {
        options->drain(options->state, (unsigned)clock_ms_until(deadline));
    } else if (step == CLOSE_FLUSH) {
        replace_database(extension->process, extension, NULL);
        wait_group_close(&extension->transactions);
        control_await_group(extension->process, &extension->transactions, deadline);
        if (options->close)
            options->close(options->state, !handle->is_closing, (unsigned)clock_ms_until(deadline));
    } else if (step == CLOSE_FREE) {
        release(extension);
    }
}

warren_extension *warren_extension_open(warren_process *process,
                                        const warren_extension_options *options,
                                        warren_error *error) {
    static const warren_extension_options defaults;
    options = options ? options : &defaults;
    if (!handle_given(process, "process", error) || !process_is_usable(process, error) ||
        !options_known(options, error))
        return NULL;
    warren_extension *extension = allocate(sizeof *extension, error);
    if (!extension)
        return NULL;
    *extension = (warren_extension){
        .handle.close = take_close_step,
        .refs = {1},
        .process = process_ref(process),
        .options = *options,
    };
    wait_group_init(&extension->transactions);
    if ((!options->transactions || become_database(extension, error)) &&
        process_join(process, &extension->handle, error))
        return extension;
    replace_database(process, extension, NULL);
    free_extension(extension);
    return NULL;
}

void warren_extension_close(warren_extension *extension) {
    if (extension)
        process_close_handle(extension->process, &extension->handle);
}
