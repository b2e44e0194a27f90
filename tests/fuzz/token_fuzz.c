/* The expiry of an OAuth 2 token. */
#include "fuzz/target.h"
#include "transport/jwt.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *token = strndup((const char *)data, size);
    const int64_t expiry_ms = jwt_expiry_ms(token);
    require(expiry_ms == JWT_NOT_A_TOKEN ||
            (expiry_ms > 0 && strchr(token, '.') != strrchr(token, '.')));
    free(token);
    return 0;
}
