/* Stores messages to read them again in any order. One thread at a time. */
#include "endpoints/receive/message_spool.h"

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

static bool open_file(struct message_spool *spool, warren_error *error) {
    char path[PATH_MAX];
    text_format(path, sizeof path, "%s/warren-XXXXXX", directory());
    const int descriptor = mkostemp(path, O_CLOEXEC);
    if (descriptor < 0)
        return fail(error, errno);
    unlink(path);
    spool->file = fdopen(descriptor, "w+");
    if (!spool->file)
        close(descriptor);
    return spool->file || error_no_memory(error);
}

bool message_spool_store(struct message_spool *spool, struct spooled_message *spooled,
                         warren_error *error) {
    const warren_message *message = spooled->message;
    const size_t size = MESSAGE_OVERHEAD + message->size + 2 * fields_size(message->headers);
    if (size <= MEMORY_LIMIT - spool->memory_size) {
        spool->memory_size += size;
        return true;
    }
    if (!spool->file && !open_file(spool, error))
        return false;
    warren_message *pack = pack_of_one(spooled->message);
    if (!pack)
        return error_no_memory(error);
    const bool is_written =
        (fwrite(pack->body, pack->size, 1, spool->file) == 1 && fflush(spool->file) == 0) ||
        fail(error, errno);
    warren_message_release(spooled->message);
    *spooled = (struct spooled_message){.offset = spool->file_size, .size = pack->size};
    spool->file_size += pack->size;
    warren_message_release(pack);
    return is_written;
}

warren_message *message_spool_read(const struct message_spool *spool,
                                   const struct spooled_message *spooled, warren_error *error) {
    if (spooled->message)
        return warren_message_ref(spooled->message);
    warren_message *pack = message_new(spooled->size);
    warren_message *message = NULL;
    if (!message_is_sound(pack))
        error_no_memory(error);
    else if (fseeko(spool->file, (off_t)spooled->offset, SEEK_SET) != 0 ||
             fread(pack->body, spooled->size, 1, spool->file) != 1)
        fail(error, feof(spool->file) ? EIO : errno);
    else if (!pack_read(pack, PACK_FIRST_PART, 1, &message))
        error_no_memory(error);
    warren_message_release(pack);
    return message;
}

void message_spool_close(struct message_spool *spool) {
    if (spool->file)
        fclose(spool->file);
}
