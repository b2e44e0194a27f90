/* Bodies in temporary files. One thread writes a spool. */
#include "core/spool.h"

#include "core/error.h"
#include "core/text.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

/* Reading one page maps its neighbours too, up to a huge page. It is a multiple of any page size.
 */
enum { EVICTION_UNIT = 2 << 20 };

/* Unlike /tmp, /var/tmp is seldom in memory. */
static int create_file(const char **directory) {
    const char *chosen = secure_getenv("TMPDIR");
    *directory = chosen && *chosen ? chosen : access("/var/tmp", W_OK) == 0 ? "/var/tmp" : "/tmp";
    char path[PATH_MAX];
    text_format(path, sizeof path, "%s/warren-body.XXXXXX", *directory);
    const int descriptor = mkostemp(path, O_CLOEXEC);
    if (descriptor >= 0)
        unlink(path);
    return descriptor;
}

/* Finds out now, while the body can still go elsewhere, whether the disk has room. */
static bool reserve(int descriptor, off_t size) {
    /* To pass this limit raises SIGXFSZ, which a thread that has borrowed the loop may not block.
     */
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && (rlim_t)size > limit.rlim_cur) {
        errno = EFBIG;
        return false;
    }
    return fallocate(descriptor, 0, 0, size) == 0 ||
           (errno == EOPNOTSUPP && ftruncate(descriptor, size) == 0);
}

warren_message *spool_open(struct spool *spool, size_t size, uint32_t limit, warren_error *error) {
    const char *directory = NULL;
    spool->descriptor = create_file(&directory);
    spool->is_open = spool->descriptor >= 0;
    /* The byte after the body is never written, so it is the zero that every body ends with. */
    char *body = spool->is_open && reserve(spool->descriptor, (off_t)size + 1)
                     ? mmap(NULL, size + 1, PROT_READ, MAP_SHARED, spool->descriptor, 0)
                     : MAP_FAILED;
    if (body == MAP_FAILED) {
        error_from_errno(error, WARREN_NO_RESOURCE, errno);
        error_prefix(error, "cannot make a temporary file in %s", directory);
        spool_close(spool);
        return NULL;
    }
    warren_message *message = message_new(0);
    if (!message_is_sound(message)) {
        munmap(body, size + 1);
        spool_close(spool);
        return message;
    }
    message->body = body;
    message->size = size;
    message->spool_limit = limit;
    return message;
}

bool spool_append(struct spool *spool, const void *data, size_t size, warren_error *error) {
    for (size_t done = 0; done < size;) {
        const ssize_t written = write(spool->descriptor, (const char *)data + done, size - done);
        if (written < 0)
            return error_system(error, errno, "write a body to a temporary file");
        done += (size_t)written;
    }
    return true;
}

void spool_close(struct spool *spool) {
    if (spool->is_open)
        close(spool->descriptor);
    spool->is_open = false;
}

void spool_evict(const warren_message *message, const void *part, size_t size) {
    const warren_message *owner = message->body_owner ? message->body_owner : message;
    if (!owner->spool_limit)
        return;
    const size_t offset = (size_t)((const char *)part - owner->body);
    const size_t start = offset < EVICTION_UNIT ? 0 : (offset / EVICTION_UNIT - 1) * EVICTION_UNIT;
    madvise(owner->body + start, offset + size - start, MADV_DONTNEED);
}
