/* The URL parser. */
#include "fuzz/target.h"
#include "transport/address.h"

#include <event2/http.h>

/* The parser would open whatever path the fuzzer makes up, or load the system's authorities. */
static bool may_read_a_file(const char *url) {
    char *decoded = evhttp_uridecode(url, false, NULL);
    const bool may = strstr(decoded, "file") || strcasestr(url, "amqps:");
    free(decoded);
    return may;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *url = strndup((const char *)data, size);
    struct address address;
    warren_error error = {0};
    if (may_read_a_file(url)) {
        free(url);
        return 0;
    }
    if (address_parse(url, &address, &error)) {
        require(address.port != 0 || address.scheme == SCHEME_MEMORY);
        require(text_is_utf8(address.label, strlen(address.label)));
        require(!strpbrk(address.label, "\r\n"));
        address_free(&address);
    } else {
        require(error.kind == WARREN_INVALID && strstr(error.message, "URL"));
    }
    free(url);
    return 0;
}
