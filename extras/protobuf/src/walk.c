/* Records and reports why a pass over a message has failed. See walk.h for threads. */
#include "walk.h"

#include "report.h"

#include <stdarg.h>
#include <stdio.h>

enum { SHOWN_KEY_SIZE = 40, CONTINUATION_MASK = 0xc0, CONTINUATION = 0x80 };

bool walk_fail(struct walk *walk, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(walk->cause, sizeof walk->cause, format, arguments);
    va_end(arguments);
    walk->lacks_memory = walk->is_path_cut = false;
    walk->path_start = PATH_SIZE - 1;
    walk->path[walk->path_start] = '\0';
    return false;
}

bool walk_lack_memory(struct walk *walk) {
    walk_fail(walk, "makes the message take over %zu bytes of memory", walk->arena->limit);
    walk->lacks_memory = !walk->arena->is_at_limit;
    return false;
}

int text_prefix_length(const char *text, size_t size) {
    size_t length = strnlen(text, size);
    while (length && (text[length] & CONTINUATION_MASK) == CONTINUATION)
        length--;
    return (int)length;
}

WARREN_PRINTF(2, 3)
static bool prepend(struct walk *walk, const char *format, ...) {
    char step[PATH_SIZE];
    va_list arguments;
    va_start(arguments, format);
    const size_t length = (size_t)vsnprintf(step, sizeof step, format, arguments);
    va_end(arguments);
    walk->is_path_cut |= length > walk->path_start;
    if (!walk->is_path_cut) {
        walk->path_start -= length;
        memcpy(walk->path + walk->path_start, step, length);
    }
    return false;
}

bool walk_failed_in_field(struct walk *walk, const char *name) {
    return prepend(walk, ".%s", name);
}

bool walk_failed_in_member(struct walk *walk, message_type *type, struct typed_field field) {
    return type->form == WARREN_PROTOBUF_OBJECT && walk_failed_in_field(walk, field.info->name);
}

bool walk_failed_in_element(struct walk *walk, size_t index) {
    return prepend(walk, "[%zu]", index);
}

bool walk_failed_in_key(struct walk *walk, const char *key) {
    const int length = text_prefix_length(key, SHOWN_KEY_SIZE);
    return prepend(walk, "[\"%.*s%s\"]", length, key, key[length] ? "..." : "");
}

bool walk_failed_in_item(struct walk *walk, struct typed_field field, const void *message,
                         size_t index) {
    const void *entry =
        field_is_map(field) ? value_message(field_element(field, message, index)) : NULL;
    char buffer[KEY_TEXT_SIZE];
    return entry ? walk_failed_in_key(walk, entry_key_text(field.info->type, entry, buffer))
                 : walk_failed_in_element(walk, index);
}

bool walk_report(const struct walk *walk, message_type *type, warren_error *error) {
    if (walk->lacks_memory || !error)
        return report_no_memory(error);
    const char *steps = walk->path + walk->path_start;
    char path[sizeof "..." + PATH_SIZE];
    snprintf(path, sizeof path, "%s%s", walk->is_path_cut ? "..." : "", steps + (*steps == '.'));
    if (*path)
        report_invalid(error, "%s %s", path, walk->cause);
    else
        report_invalid(error, "the %s %s", type->descriptor->name, walk->cause);
    json_t *details = *path ? json_pack("{s:s}", "field", path) : NULL;
    const size_t size = json_dumpb(details, error->details, sizeof error->details, JSON_COMPACT);
    error->details[size < sizeof error->details ? size : 0] = '\0';
    json_decref(details);
    return false;
}
