/* The message types that the program has linked. Safe on any thread. */
#include "registry.h"

#include <pthread.h>
#include <stdlib.h>

static pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;
static warren_protobuf_file *files;

void warren_protobuf_register(warren_protobuf_file *file) {
    pthread_rwlock_wrlock(&lock);
    file->next = files;
    files = file;
    pthread_rwlock_unlock(&lock);
}

void warren_protobuf_unregister(warren_protobuf_file *file) {
    pthread_rwlock_wrlock(&lock);
    warren_protobuf_file **link = &files;
    while (*link && *link != file)
        link = &(*link)->next;
    if (*link)
        *link = file->next;
    pthread_rwlock_unlock(&lock);
}

static int compare_name(const void *name, const void *type) {
    return strcmp(name, (*(message_type *const *)type)->descriptor->name);
}

message_type *registry_find(const char *name) {
    message_type *best = NULL;
    pthread_rwlock_rdlock(&lock);
    for (const warren_protobuf_file *file = files; file; file = file->next) {
        message_type *const *found =
            bsearch(name, file->types, file->count, sizeof(message_type *), compare_name);
        if (found && (!best || (*found)->descriptor->n_fields > best->descriptor->n_fields))
            best = *found;
    }
    pthread_rwlock_unlock(&lock);
    return best;
}
