/* A file of signing keys. */
#include "core/text.h"
#include "endpoints/security/keyring.h"
#include "fuzz/target.h"

#include <sys/mman.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const int file = memfd_create("keys", 0);
    require(file >= 0 && write(file, data, size) == (ssize_t)size);
    char path[NAME_SIZE];
    text_format(path, sizeof path, "/proc/self/fd/%d", file);
    struct keyring keyring = {0};
    warren_error error = {0};
    if (keyring_read(&keyring, path, &error))
        require(keyring.count > 0);
    else
        require(strstr(error.message, path));
    for (size_t i = 0; i < keyring.count; i++)
        require(keyring_find(&keyring, keyring.keys[i].id) == &keyring.keys[i]);
    keyring_clear(&keyring);
    close(file);
    return 0;
}
