/* Remembers the done parts of packs that went back. The I/O thread owns it. */
#include "channel/pack_progress.h"

#include "core/text.h"

#include <stdlib.h>
#include <string.h>

/* A pack that went to another consumer never comes back, so the oldest are forgotten. */
enum { MOST_BYTES = 16 << 20 };

struct returned_pack {
    warren_message *pack;
    char exchange[NAME_SIZE];
    char key[NAME_SIZE];
    size_t count;
    SLIST_ENTRY(returned_pack) link;
    bool is_done[];
};

static void forget(struct returned_pack **link) {
    struct returned_pack *returned = *link;
    *link = SLIST_NEXT(returned, link);
    warren_message_release(returned->pack);
    free(returned);
}

static void keep_newest(struct pack_progress *progress, size_t most_bytes) {
    struct returned_pack **link = &SLIST_FIRST(&progress->packs);
    for (size_t bytes = 0; *link && bytes < most_bytes; link = &SLIST_NEXT(*link, link))
        bytes += sizeof **link + (*link)->pack->size;
    while (*link)
        forget(link);
}

bool *pack_progress_add(struct pack_progress *progress, const struct arrival *pack, size_t count) {
    struct returned_pack *returned = calloc(1, sizeof *returned + count * sizeof(bool));
    if (!returned)
        return NULL;
    returned->pack = warren_message_ref(pack->message);
    text_format(returned->exchange, NAME_SIZE, "%s", pack->route.exchange);
    text_format(returned->key, NAME_SIZE, "%s", pack->route.key);
    returned->count = count;
    keep_newest(progress, MOST_BYTES);
    SLIST_INSERT_HEAD(&progress->packs, returned, link);
    return returned->is_done;
}

static bool is_same(const struct returned_pack *returned, const struct arrival *pack) {
    return strcmp(returned->key, pack->route.key) == 0 &&
           strcmp(returned->exchange, pack->route.exchange) == 0 &&
           message_same_body(returned->pack, pack->message);
}

void pack_progress_take(struct pack_progress *progress, const struct arrival *pack,
                        void (*skip)(void *state, size_t part), void *state) {
    struct returned_pack **link = &SLIST_FIRST(&progress->packs);
    while (*link && !is_same(*link, pack))
        link = &SLIST_NEXT(*link, link);
    if (!*link)
        return;
    for (size_t part = 0; skip && part < (*link)->count; part++)
        if ((*link)->is_done[part])
            skip(state, part);
    forget(link);
}

void pack_progress_clear(struct pack_progress *progress) {
    keep_newest(progress, 0);
}
