/* The state of one recursive pass over a message: its memory, its depth, and where and why it has
 * failed. It belongs to the thread that makes the pass. */
#ifndef PROTOBUF_WALK_H
#define PROTOBUF_WALK_H

#include "arena.h"
#include "field.h"

/* The depth is that of Google's own libraries. */
enum { MAX_DEPTH = 100, PATH_SIZE = 200, CAUSE_SIZE = 280 };

struct walk {
    struct limited_arena *arena;
    struct built_map *maps; /* See build.h. */
    unsigned depth;
    bool lacks_memory;
    bool is_path_cut;
    size_t path_start; /* The path grows towards the front as a failure unwinds. */
    char path[PATH_SIZE];
    char cause[CAUSE_SIZE];
};

/* `arena` is NULL for a pass that allocates nothing. */
static inline void walk_init(struct walk *walk, struct limited_arena *arena) {
    walk->arena = arena;
    walk->maps = NULL;
    walk->depth = 0;
}

/* Records a failure, and returns false. The text continues a sentence whose subject is the path. */
bool walk_fail(struct walk *walk, const char *format, ...) WARREN_PRINTF(2, 3);
bool walk_lack_memory(struct walk *walk);

/* After a failure, each caller says where it was. These return false. */
bool walk_failed_in_field(struct walk *walk, const char *name);
bool walk_failed_in_element(struct walk *walk, size_t index);
bool walk_failed_in_key(struct walk *walk, const char *key);
/* In a field of `type`. It is left out of the path if JSON does not show it, as in a wrapper. */
bool walk_failed_in_member(struct walk *walk, message_type *type, struct typed_field field);
/* In one element of a repeated field, or in one entry of a map. */
bool walk_failed_in_item(struct walk *walk, struct typed_field field, const void *message,
                         size_t index);

/* Fills in `error` after a failure in a message of `type`, and returns false. It is WARREN_INVALID
 * with the code 400 and the path as "field" in its details, unless memory ran out. */
bool walk_report(const struct walk *walk, message_type *type, warren_error *error);

/* Goes one message deeper. If that succeeds, pass the outcome in that message to walk_leave. */
static inline bool walk_enter(struct walk *walk) {
    return ++walk->depth <= MAX_DEPTH ||
           walk_fail(walk, "is nested over %d messages deep", MAX_DEPTH);
}

static inline bool walk_leave(struct walk *walk, bool outcome) {
    walk->depth--;
    return outcome;
}

static inline void *walk_allocate(struct walk *walk, size_t size) {
    void *memory = limited_arena_allocate(walk->arena, size);
    if (!memory)
        walk_lack_memory(walk);
    return memory;
}

/* Whether `text` is short, and has only ASCII characters other than zero. For such text this takes
 * less time than a call to the UTF-8 check. */
static inline bool text_is_short_ascii(const char *text, size_t size) {
    enum { MOST = 32, LAST_ASCII = 0x7f };
    if (size > MOST)
        return false;
    for (size_t i = 0; i < size; i++)
        if ((uint8_t)(text[i] - 1) >= LAST_ASCII)
            return false;
    return true;
}

/* The most of `text` that fits in `size` bytes without half a character, for "%.*s". */
int text_prefix_length(const char *text, size_t size);

#endif
