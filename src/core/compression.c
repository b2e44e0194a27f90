/* Inflates and compresses bodies with zlib. Safe on any thread. */
#include "core/compression.h"

#include "core/container.h"
#include "core/error.h"
#include "core/limits.h"
#include "core/text.h"

#include <string.h>
#include <strings.h>
#include <sys/param.h>

#define ZLIB_CONST
#include <zlib.h>

enum coding { CODING_NONE, CODING_GZIP, CODING_DEFLATE };

/* zlib reads the kind of wrapper from its windowBits. */
enum {
    WRAPPER_NONE = -MAX_WBITS,
    WRAPPER_ZLIB = MAX_WBITS,
    WRAPPER_GZIP = MAX_WBITS + 16,
    WRAPPER_ZLIB_OR_GZIP = MAX_WBITS + 32,
};

enum { DEFAULT_MEMORY_LEVEL = 8, USUAL_RATIO = 4, LEAST_CAPACITY = 1024 };

/* ---- The content encoding ---- */

/* Spring AMQP puts the body's earlier encoding after the compression: "gzip, UTF-8", or
 * "gzip:UTF-8" before version 2.3. */
#define DELIMITERS ",: \t"

static enum coding coding_of(const char *encoding) {
    static const struct {
        const char *name;
        enum coding coding;
    } names[] = {{"gzip", CODING_GZIP}, {"x-gzip", CODING_GZIP}, {"deflate", CODING_DEFLATE}};
    const size_t length = encoding ? strcspn(encoding, DELIMITERS) : 0;
    for (size_t i = 0; length && i < LENGTH_OF(names); i++)
        if (strlen(names[i].name) == length && strncasecmp(encoding, names[i].name, length) == 0)
            return names[i].coding;
    return CODING_NONE;
}

static enum coding coding_of_message(const warren_message *message) {
    return coding_of(message->properties[PROPERTY_CONTENT_ENCODING]);
}

static const char *name_of(enum coding coding) {
    return coding == CODING_GZIP ? "gzip" : "deflate";
}

const char *encoding_after_compression(const char *encoding) {
    if (coding_of(encoding) == CODING_NONE)
        return encoding;
    encoding += strcspn(encoding, DELIMITERS);
    return encoding + strspn(encoding, DELIMITERS);
}

bool message_needs_inflating(const warren_message *message) {
    return message->properties[PROPERTY_CONTENT_ENCODING] && !message->plain && message->size &&
           coding_of_message(message) != CODING_NONE;
}

/* ---- Inflating ---- */

static bool starts_gzip_member(const z_stream *stream) {
    static const Bytef magic[] = {0x1F, 0x8B};
    return stream->avail_in >= sizeof magic && memcmp(stream->next_in, magic, sizeof magic) == 0;
}

/* RFC 1950: the method is deflate, and the first two bytes are a multiple of 31. */
static bool starts_zlib_stream(const z_stream *stream) {
    enum { METHOD_AND_WINDOW_MASK = 0x8F, HEADER_CHECK = 31 };
    const Bytef *header = stream->next_in;
    return stream->avail_in >= 2 && (header[0] & METHOD_AND_WINDOW_MASK) == Z_DEFLATED &&
           (header[0] << CHAR_BIT | header[1]) % HEADER_CHECK == 0;
}

/* Programs confuse the two names, and .NET and PHP mean deflate with no wrapper at all. */
static int wrapper_of(const z_stream *stream, enum coding coding) {
    return coding == CODING_GZIP || starts_gzip_member(stream) || starts_zlib_stream(stream)
               ? WRAPPER_ZLIB_OR_GZIP
               : WRAPPER_NONE;
}

/* Zeros may follow, as they do when a sender passes its whole buffer. */
static bool has_only_padding(const z_stream *stream) {
    for (size_t i = 0; i < stream->avail_in; i++)
        if (stream->next_in[i])
            return false;
    return true;
}

/* The room includes the body's terminator, so a body that fills it is over `capacity`. */
static bool move_output(z_stream *stream, warren_message **plain, size_t capacity) {
    warren_message *larger = message_new(capacity);
    const size_t used = *plain ? (*plain)->size + 1 : 0;
    if (used && message_is_sound(larger))
        memcpy(larger->body, (*plain)->body, used);
    warren_message_release(*plain);
    *plain = larger;
    if (!message_is_sound(larger))
        return false;
    stream->next_out = (Bytef *)larger->body + used;
    stream->avail_out = (uInt)(capacity + 1 - used);
    return true;
}

static bool report(const z_stream *stream, int status, const char *name, warren_error *error) {
    if (status == Z_MEM_ERROR)
        return error_no_memory(error);
    if (status == Z_BUF_ERROR)
        return error_set(error, WARREN_INVALID, "the %s body is truncated", name);
    if (status == Z_NEED_DICT)
        return error_set(error, WARREN_INVALID, "the %s body needs a preset dictionary", name);
    if (status == Z_STREAM_END)
        return error_set(error, WARREN_INVALID, "the %s body is damaged: %u bytes follow its end",
                         name, stream->avail_in);
    return error_set(error, WARREN_INVALID, "the %s body is damaged: %s", name,
                     stream->msg ? stream->msg : zError(status));
}

/* The size that gzip states cannot be trusted, so the output grows by doubling. */
static bool inflate_all(z_stream *stream, warren_message **plain, size_t limit, const char *name,
                        warren_error *error) {
    const size_t usual_size = (size_t)stream->avail_in * USUAL_RATIO + LEAST_CAPACITY;
    if (!move_output(stream, plain, MIN(usual_size, limit)))
        return error_no_memory(error);
    int status = Z_OK;
    while (status == Z_OK) {
        status = inflate(stream, Z_NO_FLUSH);
        if (!stream->avail_out && (*plain)->size == limit)
            return error_set(error, WARREN_TOO_LARGE,
                             "the %s body inflates to more than the limit of %zu bytes", name,
                             limit);
        if (!stream->avail_out && !move_output(stream, plain, MIN(2 * (*plain)->size, limit)))
            return error_no_memory(error);
        if (status == Z_STREAM_END && starts_gzip_member(stream))
            status = inflateReset2(stream, WRAPPER_GZIP);
    }
    if (status != Z_STREAM_END || !has_only_padding(stream))
        return report(stream, status, name, error);
    *stream->next_out = '\0';
    (*plain)->size = (size_t)((char *)stream->next_out - (*plain)->body);
    return true;
}

static warren_message *inflate_body(const warren_message *message, size_t limit,
                                    warren_error *error) {
    const enum coding coding = coding_of_message(message);
    z_stream stream = {.next_in = (const Bytef *)message->body, .avail_in = (uInt)message->size};
    if (inflateInit2(&stream, wrapper_of(&stream, coding)) != Z_OK) {
        error_no_memory(error);
        return NULL;
    }
    warren_message *plain = NULL;
    const bool is_inflated = inflate_all(&stream, &plain, limit, name_of(coding), error);
    inflateEnd(&stream);
    if (is_inflated)
        return plain;
    warren_message_release(plain);
    return NULL;
}

bool message_inflate(warren_message **message, size_t limit, warren_error *error) {
    if (!message_needs_inflating(*message))
        return true;
    warren_message *copy = message_clone(*message);
    const bool is_inflated = message_check(copy, SIZE_MAX, error) &&
                             (copy->plain = inflate_body(copy, limit, error)) != NULL;
    return message_replace_if(is_inflated, message, copy);
}

/* ---- Compressing ---- */

/* Takes `owner`, and makes its body the one that travels. */
static void use_body_of(warren_message *message, warren_message *owner) {
    warren_message_release(message->body_owner);
    message->body_owner = owner;
    message->body = owner->body;
    message->size = owner->size;
}

/* Returns a new message of just the compressed size, or NULL if out of memory. */
static warren_message *deflate_body(const warren_message *plain, enum coding coding) {
    z_stream stream = {.next_in = (const Bytef *)plain->body, .avail_in = (uInt)plain->size};
    if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED,
                     coding == CODING_GZIP ? WRAPPER_GZIP : WRAPPER_ZLIB, DEFAULT_MEMORY_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK)
        return NULL;
    stream.avail_out = (uInt)deflateBound(&stream, plain->size);
    Bytef *buffer = stream.next_out = malloc(stream.avail_out);
    warren_message *compressed = buffer && deflate(&stream, Z_FINISH) == Z_STREAM_END
                                     ? warren_message_from_bytes(buffer, stream.total_out, NULL)
                                     : NULL;
    free(buffer);
    deflateEnd(&stream);
    return compressed;
}

static bool is_built(warren_message *message, const warren_message *part) {
    if (!part)
        return message_set_fault(message, WARREN_NO_RESOURCE, "out of memory");
    return message_is_sound(part) || message_set_fault(message, part->fault_kind, part->fault);
}

static bool label(warren_message *message, enum coding coding) {
    const char *rest = encoding_after_compression(message->properties[PROPERTY_CONTENT_ENCODING]);
    const bool has_rest = rest && *rest && strcasecmp(rest, "identity") != 0;
    char encoding[2 * NAME_SIZE];
    text_format(encoding, sizeof encoding, "%s%s%s", name_of(coding), has_rest ? ", " : "",
                has_rest ? rest : "");
    return message_set_text(message, PROPERTY_CONTENT_ENCODING, encoding);
}

bool warren_message_compress(warren_message *message, const char *encoding) {
    if (!message_is_mutable(message) || !message_is_sound(message))
        return false;
    const enum coding coding = coding_of(encoding);
    if (coding == CODING_NONE || *encoding_after_compression(encoding))
        return message_set_fault(message, WARREN_INVALID,
                                 "a body can be compressed only as \"gzip\" or \"deflate\"");
    if (coding == coding_of_message(message))
        return true;
    if (message_needs_inflating(message))
        return message_set_fault(message, WARREN_INVALID,
                                 "the body is already compressed in another way");
    const warren_message *readable = message_plain(message);
    warren_message *plain = warren_message_from_bytes(readable->body, readable->size, NULL);
    warren_message *compressed = deflate_body(readable, coding);
    if (!is_built(message, plain) || !is_built(message, compressed) || !label(message, coding)) {
        warren_message_release(plain);
        warren_message_release(compressed);
        return false;
    }
    attachment_list_clear(&message->attachments); /* They may point into the old body. */
    use_body_of(message, compressed);
    warren_message_release(message->plain);
    message->plain = plain;
    return true;
}

bool message_drop_plain(warren_message *message, size_t limit, warren_error *error) {
    if (message->plain->size > limit)
        return error_set(error, WARREN_TOO_LARGE,
                         "the body has %zu bytes before compression; the limit is %zu",
                         message->plain->size, limit);
    message_forget_parsed(message);
    warren_message_release(message->plain);
    message->plain = NULL;
    message->present |= HAS_DROPPED_PLAIN;
    return true;
}

void message_restore_plain(warren_message *message) {
    if (message_needs_inflating(message))
        message->plain = inflate_body(message, LIMIT_BODY_SIZE, NULL);
}

void message_follow_encoding(warren_message *message, const char *old_encoding) {
    if (coding_of_message(message) == coding_of(old_encoding))
        return;
    use_body_of(message, message->plain);
    message->plain = NULL;
}
