/* google.protobuf.FieldMask in the JSON mapping: its paths in camelCase, with commas between them.
 * See walk.h for threads. */
#include "build.h"
#include "json.h"

/* Unlike those of ctype.h, these do not depend on the locale. */
static bool is_upper(char character) {
    return character >= 'A' && character <= 'Z';
}

static bool is_lower(char character) {
    return character >= 'a' && character <= 'z';
}

/* A path that is in snake_case already stays as it is. */
static bool add_path(struct walk *walk, struct typed_field paths, void *message, const char *text,
                     size_t length) {
    const char **path = build_value(walk, paths, message);
    char *next = path ? walk_allocate(walk, 2 * length + 1) : NULL;
    if (!next)
        return false;
    *path = next;
    for (size_t i = 0; i < length; i++) {
        if (is_upper(text[i]))
            *next++ = '_';
        *next++ = (char)(is_upper(text[i]) ? text[i] - 'A' + 'a' : text[i]);
    }
    *next = '\0';
    return true;
}

bool json_read_field_mask(struct walk *walk, message_type *type, void *message,
                          const json_t *json) {
    const char *text = json_text_of(json);
    if (!text || strlen(text) != json_string_length(json))
        return json_refuse(walk, "a string of paths with commas between them", json);
    while (*(text += strspn(text, ", "))) {
        const size_t length = strcspn(text, ", ");
        if (!add_path(walk, field_at(type, 0), message, text, length))
            return false;
        text += length;
    }
    return true;
}

/* Returns the end of what it has written, or NULL if the path would not read back as itself. */
static char *write_path(char *next, const char *path) {
    for (; *path; path++) {
        if (is_upper(*path) || strchr(", ", *path) || (*path == '_' && !is_lower(path[1])))
            return NULL;
        *next++ = (char)(*path == '_' ? *++path - 'a' + 'A' : *path);
    }
    return next;
}

json_t *json_write_field_mask(struct walk *walk, message_type *type, const void *message) {
    const struct typed_field paths = field_at(type, 0);
    const size_t count = field_count(paths, message);
    size_t size = 1;
    for (size_t i = 0; i < count; i++)
        size += strlen(value_text(field_element(paths, message, i))) + 1;
    char *text = walk_allocate(walk, size);
    char *next = text;
    for (size_t i = 0; next && i < count; i++) {
        if (i)
            *next++ = ',';
        if (!(next = write_path(next, value_text(field_element(paths, message, i)))))
            walk_fail(walk, "has a path that is not in snake_case, so JSON cannot hold it");
    }
    return next ? json_checked(walk, json_stringn_nocheck(text, (size_t)(next - text))) : NULL;
}
