/* google.protobuf.Any in the JSON mapping: the message inside it, with "@type". See walk.h for
 * threads. */
#include "binary.h"
#include "build.h"
#include "json.h"
#include "registry.h"

#include <sys/param.h>

/* The fields of an Any, by index. */
enum { TYPE_URL, VALUE };

enum { SHOWN_URL_SIZE = 120 };

#define TYPE_MEMBER "@type"
#define VALUE_MEMBER "value" /* Holds a message that is not an object in JSON. */

static message_type *find_type(struct walk *walk, const char *url) {
    const char *slash = strrchr(url, '/');
    message_type *type = registry_find(slash ? slash + 1 : url);
    if (!type)
        walk_fail(walk, "holds the type \"%.*s\", which this program does not have",
                  text_prefix_length(url, SHOWN_URL_SIZE), url);
    return type;
}

static bool read_content(struct walk *walk, message_type *type, void *content, json_t *json) {
    if (type->form == WARREN_PROTOBUF_OBJECT)
        return json_read_message(walk, type, content, json);
    json_t *value = json_object_get(json, VALUE_MEMBER);
    return (value ? json_read_message(walk, type, content, value)
                  : walk_fail(walk, "is missing")) ||
           walk_failed_in_field(walk, VALUE_MEMBER);
}

bool json_read_any(struct walk *walk, message_type *type, void *message, json_t *json) {
    if (!json_is_object(json))
        return json_refuse(walk, "an object", json);
    if (!json_object_size(json))
        return true;
    const json_t *given = json_object_get(json, TYPE_MEMBER);
    void *url = field_member(field_at(type, TYPE_URL), message);
    if (!given)
        return walk_fail(walk, "is a google.protobuf.Any, so it needs \"" TYPE_MEMBER "\"");
    if (!json_read_scalar(walk, field_at(type, TYPE_URL), url, given))
        return walk_failed_in_field(walk, TYPE_MEMBER);
    message_type *content_type = find_type(walk, value_text(url));
    void *content = content_type ? build_message(walk, content_type) : NULL;
    return content && read_content(walk, content_type, content, json) &&
           binary_write(walk, content_type, content, field_member(field_at(type, VALUE), message));
}

/* The bytes may be untrusted input that nothing has decoded yet. So they get the memory that a body
 * of their size would, and no more than is left for an Any that holds this one. */
static json_t *write_content(struct walk *walk, message_type *type, ProtobufCBinaryData bytes) {
    struct limited_arena *outer = walk->arena;
    struct limited_arena own = {.limit = MIN(build_limit(bytes.len), outer->limit - outer->taken)};
    walk->arena = &own;
    void *content = build_message(walk, type);
    json_t *json = content && binary_read(walk, type, content, bytes) && build_finish(walk)
                       ? json_write_message(walk, type, content)
                       : NULL;
    walk->arena = outer;
    walk->maps = NULL;
    limited_arena_free(&own);
    return json;
}

json_t *json_write_any(struct walk *walk, message_type *type, const void *message) {
    const char *url = value_text(field_member(field_at(type, TYPE_URL), message));
    const ProtobufCBinaryData *bytes = field_member(field_at(type, VALUE), message);
    if (!*url && !bytes->len)
        return json_checked(walk, json_object());
    message_type *content_type = find_type(walk, url);
    json_t *json = content_type ? write_content(walk, content_type, *bytes) : NULL;
    if (!json)
        return NULL;
    json_t *object = json_pack("{s:s}", TYPE_MEMBER, url);
    if ((content_type->form == WARREN_PROTOBUF_OBJECT
             ? json_object_update_new(object, json)
             : json_object_set_new(object, VALUE_MEMBER, json)) == 0)
        return object;
    json_decref(object);
    return json_checked(walk, NULL);
}
