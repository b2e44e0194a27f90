/* The checks of what the handshake has told, and of what it cannot tell. The calling thread. */
#include "endpoints/doctor/diagnosis.h"

#include <arpa/inet.h>

/* The senders' pool and the crash marks can take 81 between them. */
enum { FEW_CHANNELS = 128 };

void check_version(struct diagnosis *diagnosis) {
    const struct broker_version *version = &diagnosis->connection.version;
    const struct address *address = diagnosis->connection.address;
    if (address->scheme == SCHEME_MEMORY)
        diagnosis_report(diagnosis, WARREN_FINDING_WARNING, NULL,
                         "%s is simulated inside the program, and keeps nothing when that exits",
                         address->label);
    else if (!version->major)
        diagnosis_report(diagnosis, WARREN_FINDING_WARNING, NULL,
                         "the broker at %s calls itself \"%s\", version \"%s\"; Warren supports "
                         "RabbitMQ %d.%d and later",
                         address->label, version->product, version->text, OLDEST_RABBITMQ_MAJOR,
                         OLDEST_RABBITMQ_MINOR);
    else if (rabbitmq_is_unsupported(version))
        diagnosis_report(diagnosis, WARREN_FINDING_PROBLEM, NULL,
                         "RabbitMQ %s at %s is too old to retry messages; the oldest that Warren "
                         "supports is %d.%d",
                         version->text, address->label, OLDEST_RABBITMQ_MAJOR,
                         OLDEST_RABBITMQ_MINOR);
    else
        diagnosis_report(diagnosis, WARREN_FINDING_OK, NULL, "RabbitMQ %s at %s", version->text,
                         address->label);
}

static bool is_loopback(const char *host) {
    struct in_addr old;
    struct in6_addr new;
    if (inet_pton(AF_INET, host, &old) == 1)
        return ntohl(old.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    if (inet_pton(AF_INET6, host, &new) == 1)
        return IN6_IS_ADDR_LOOPBACK(&new);
    return strcasecmp(host, "localhost") == 0;
}

void check_tls(struct diagnosis *diagnosis) {
    const struct address *address = diagnosis->connection.address;
    if (address->scheme == SCHEME_AMQPS && address->skips_verification)
        diagnosis_report(
            diagnosis, WARREN_FINDING_WARNING, NULL,
            "the connection is encrypted, but the broker's certificate is not verified");
    else if (address->scheme == SCHEME_AMQPS)
        diagnosis_report(diagnosis, WARREN_FINDING_OK, NULL, "the connection is encrypted");
    else if (address->scheme == SCHEME_MEMORY || is_loopback(address->host))
        diagnosis_report(diagnosis, WARREN_FINDING_OK, NULL,
                         "the connection is not encrypted, but it is to this machine");
    else
        diagnosis_report(diagnosis, WARREN_FINDING_WARNING, NULL,
                         "the password and the messages are not encrypted; use amqps://");
}

void check_channels(struct diagnosis *diagnosis) {
    const unsigned most = diagnosis->connection.channel_max;
    if (most >= FEW_CHANNELS)
        diagnosis_report(diagnosis, WARREN_FINDING_OK, NULL, "a connection may have %u", most);
    else
        diagnosis_report(diagnosis, WARREN_FINDING_WARNING, NULL,
                         "a connection may have only %u (channel_max); the senders take up to %zu, "
                         "and each listener takes one, and more for retries and after a crash",
                         most, diagnosis->settings->pool_size + 1);
}

/* A user's limits count all of its connections, so reaching one would harm running programs. */
void check_limits(struct diagnosis *diagnosis) {
    char command[FINDING_SIZE];
    diagnosis_ctl(diagnosis, command, "list_vhost_limits",
                  "&& rabbitmqctl list_user_limits --global && rabbitmqctl environment | grep "
                  "consumer_timeout");
    if (diagnosis->queue_limit.kind != WARREN_OK)
        diagnosis_report(diagnosis, WARREN_FINDING_PROBLEM, NULL,
                         "there is little or no room for more queues: %s",
                         diagnosis->queue_limit.message);
    diagnosis_report(diagnosis, WARREN_FINDING_UNKNOWN, command,
                     "a client cannot see consumer_timeout, or the limits on its user's and its "
                     "vhost's connections, channels and queues, without reaching them");
}
