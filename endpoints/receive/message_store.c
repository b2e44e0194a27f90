/* Stores messages to read them again in any order. One thread at a time. */
#include "endpoints/receive/message_store.h"

#include "core/error.h"
#include "core/text.h"
#include "transport/pack.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

enum {
    MEMORY_LIMIT = 32 << 20,
    MESSAGE_OVERHEAD = 2048, /* About what a message and its clone take beyond their contents. */
};

static const char *directory(void) {
    const char *chosen = secure_getenv("TMPDIR");
    return chosen && *chosen ? chosen : "/tmp";
}

static bool fail(warren_error *error, int number) {
    char action[PATH_MAX];
    text_format(action, sizeof action, "keep the messages in a temporary file in %s (TMPDIR)",
                directory());
    return error_system(error, number, action);
}

static bool open_file(struct message_store *store, warren_error *error) {
    char path[PATH_MAX];
    text_format(path, sizeof path, "%s/warren-XXXXXX", directory());
    const int descriptor = mkostemp(path, O_CLOEXEC);
    if (descriptor < 0)
        return fail(error, errno);
    unlink(path);
    store->file = fdopen(descriptor, "w+");
    if (!store->file)
        close(descriptor);
    return store->file || error_no_memory(error);
}

bool message_store_add(struct message_store *store, struct stored_message *stored,
                       warren_error *error) {
    const warren_message *message = stored->message;
    const size_t size = MESSAGE_OVERHEAD + message->size + 2 * fields_size(message->headers);
    if (size <= MEMORY_LIMIT - store->memory_size) {
        store->memory_size += size;
        return true;
    }
    if (!store->file && !open_file(store, error))
        return false;
    warren_message *pack = pack_of_one(stored->message);
    if (!pack)
        return error_no_memory(error);
    const bool is_written =
        (fwrite(pack->body, pack->size, 1, store->file) == 1 && fflush(store->file) == 0) ||
        fail(error, errno);
    warren_message_release(stored->message);
    *stored = (struct stored_message){.offset = store->file_size, .size = pack->size};
    store->file_size += pack->size;
    warren_message_release(pack);
    return is_written;
}

warren_message *message_store_read(const struct message_store *store,
                                   const struct stored_message *stored, warren_error *error) {
    if (stored->message)
        return warren_message_ref(stored->message);
    warren_message *pack = message_new(stored->size);
    warren_message *message = NULL;
    if (message_is_sound(pack) && (fseeko(store->file, (off_t)stored->offset, SEEK_SET) != 0 ||
                                   fread(pack->body, stored->size, 1, store->file) != 1))
        fail(error, feof(store->file) ? EIO : errno);
    else if (!message_is_sound(pack) || !pack_read(pack, PACK_FIRST_PART, 1, &message))
        error_no_memory(error);
    warren_message_release(pack);
    return message;
}

void message_store_close(struct message_store *store) {
    if (store->file)
        fclose(store->file);
}
