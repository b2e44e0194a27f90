/* The version that the build was configured with. */
#include <warren/api.h>

const char *warren_version(void) {
    return WARREN_VERSION;
}
