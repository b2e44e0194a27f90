/* What a broker says that it is. A plain value. */
#ifndef TRANSPORT_BROKER_VERSION_H
#define TRANSPORT_BROKER_VERSION_H

#include <stdbool.h>

enum { BROKER_TEXT_SIZE = 64 };

/* The oldest RabbitMQ that Warren supports. */
enum { OLDEST_RABBITMQ_MAJOR = 3, OLDEST_RABBITMQ_MINOR = 10 };

/* The texts are escaped for a log, and are empty if the broker sent none, as on mem://. */
struct broker_version {
    char product[BROKER_TEXT_SIZE];
    char text[BROKER_TEXT_SIZE]; /* Such as "4.2.5". */
    unsigned major;              /* 0 unless it is RabbitMQ and the text starts with a version. */
    unsigned minor;
};

/* Either text may be NULL. */
struct broker_version broker_version_parse(const char *product, const char *text);

/* Each is false unless the broker is known to be such a RabbitMQ. */
bool rabbitmq_is_before(const struct broker_version *version, unsigned major, unsigned minor);
bool rabbitmq_is_unsupported(const struct broker_version *version);

#endif
