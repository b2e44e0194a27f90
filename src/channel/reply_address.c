/* A direct reply-to address is amq.rabbitmq.reply-to.PID.KEY, both parts in base64, with PID in
 * Erlang's external term format. Any thread. */
#include "channel/reply_address.h"

#include "core/text.h"

#include <openssl/evp.h>
#include <string.h>

static const char direct_prefix[] = "amq.rabbitmq.reply-to.";
static const char base64[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/=";

enum {
    TERM_VERSION = 131,
    TAG_OLD_PID = 103,
    TAG_PID = 88,
    TAG_ATOM = 100,
    TAG_UTF8_ATOM = 118,
    TAG_SMALL_UTF8_ATOM = 119,
    OLD_PID_NUMBERS_SIZE = 9,
    PID_NUMBERS_SIZE = 12,
};

/* The version, a tag, the node's name as an atom with a length of one or two bytes, then numbers.
 */
static bool is_pid(const unsigned char *term, size_t size) {
    const bool is_small = term[2] == TAG_SMALL_UTF8_ATOM;
    if (term[0] != TERM_VERSION || (term[1] != TAG_PID && term[1] != TAG_OLD_PID) ||
        (!is_small && term[2] != TAG_ATOM && term[2] != TAG_UTF8_ATOM))
        return false;
    const unsigned char *name = term + (is_small ? 4 : 5);
    const size_t name_size = is_small ? term[3] : (size_t)term[3] << 8 | term[4];
    const size_t numbers_size = term[1] == TAG_PID ? PID_NUMBERS_SIZE : OLD_PID_NUMBERS_SIZE;
    return size == (size_t)(name - term) + name_size + numbers_size && memchr(name, '@', name_size);
}

bool reply_address_is_direct(const char *address) {
    return text_starts_with(address, direct_prefix);
}

bool reply_address_is_sound(const char *address) {
    if (!reply_address_is_direct(address))
        return true;
    const char *pid = address + sizeof direct_prefix - 1;
    const size_t length = strspn(pid, base64);
    if (pid[length] != '.' || length > WARREN_NAME_MAX)
        return false;
    const char *key = pid + length + 1;
    const size_t unpadded = strcspn(pid, "=.");
    const size_t padding = strspn(pid + unpadded, "=");
    unsigned char term[WARREN_NAME_MAX] = {0};
    return !key[strspn(key, base64)] && unpadded + padding == length && padding <= 2 &&
           EVP_DecodeBlock(term, (const unsigned char *)pid, (int)length) > 0 &&
           is_pid(term, unpadded * 3 / 4);
}
