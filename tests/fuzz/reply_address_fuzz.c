/* A reply_to: a direct address passes only in the shape that RabbitMQ gives it. */
#include "channel/reply_address.h"
#include "fuzz/target.h"

#include <regex.h>

static regex_t shape;

__attribute__((constructor)) static void compile(void) {
    require(regcomp(&shape, "^amq[.]rabbitmq[.]reply-to[.]g[A-Za-z0-9+/]+={0,2}[.][A-Za-z0-9+/=]*$",
                    REG_EXTENDED | REG_NOSUB) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *address = strndup((const char *)data, size);
    if (!reply_address_is_direct(address))
        require(reply_address_is_sound(address));
    else if (reply_address_is_sound(address))
        require(regexec(&shape, address, 0, NULL, 0) == 0);
    free(address);
    return 0;
}
