/* What a broker says that it is. No state. */
#include "transport/broker_version.h"

#include "core/text.h"

#include <string.h>

/* Reads the digits at `*text`, and moves past them. */
static bool take_number(const char **text, unsigned *number) {
    const size_t digits = strspn(*text, "0123456789");
    int64_t value = 0;
    if (!text_to_integer(*text, digits, &value) || value > UINT16_MAX)
        return false;
    *text += digits;
    *number = (unsigned)value;
    return true;
}

struct broker_version broker_version_parse(const char *product, const char *text) {
    struct broker_version version = {0};
    text_escape(version.product, sizeof version.product, product ? product : "");
    text_escape(version.text, sizeof version.text, text ? text : "");
    /* Other products that speak AMQP 0-9-1 number their versions in their own way. */
    const char *rest = version.text;
    if (strcmp(version.product, "RabbitMQ") != 0 || !take_number(&rest, &version.major) ||
        *rest++ != '.' || !take_number(&rest, &version.minor))
        version.major = 0;
    return version;
}

bool rabbitmq_is_before(const struct broker_version *version, unsigned major, unsigned minor) {
    return version->major &&
           (version->major < major || (version->major == major && version->minor < minor));
}

bool rabbitmq_is_unsupported(const struct broker_version *version) {
    return rabbitmq_is_before(version, OLDEST_RABBITMQ_MAJOR, OLDEST_RABBITMQ_MINOR);
}
