/* One transport on a loop of its own, driven from the test's thread. It records the events, and
 * fails the test on any that breaks a rule of transport.h. */
#ifndef SUPPORT_PROBE_H
#define SUPPORT_PROBE_H

#include "support/harness.h"
#include "transport/transport.h"

enum happening_kind {
    CONNECTED,
    CLOSED,
    DRAINED,
    CHANNEL_OPENED,
    CHANNEL_CLOSED,
    ANSWERED,
    DELIVERED,
    CANCELLED,
    CONFIRMED, /* One for each message, however the transport grouped them. */
    RETURNED,
};

/* An event. It lasts until the end of the test. */
struct happening {
    enum happening_kind kind;
    channel_number channel;
    uint64_t number; /* A delivery's tag or a confirm's sequence. */
    unsigned order;  /* Counts the probe's events. */
    bool redelivered;
    bool accepted;
    struct answer answer;
    warren_message *message;
    const warren_error *error;
    char exchange[NAME_SIZE];
    char key[NAME_SIZE];
    TAILQ_ENTRY(happening) link;
};

struct probe;

/* A case whose probes are destroyed after each test. */
TCase *probe_case(Suite *suite, const char *name);

/* Begins to connect, and runs `at_once`, unless it is NULL, in the same turn. */
typedef void probe_action(struct transport *transport, void *argument);
struct probe *probe_start(const char *url, probe_action *at_once);

/* Connected, with channels 1 to 3 open. */
struct probe *probe_open(int transport);

/* The same, for a test of the broker's own exchanges and names, which are in no space. */
struct probe *probe_open_as_admin(int transport);

/* Runs on the loop, in one turn. */
void probe_do(struct probe *probe, probe_action *action, void *argument);

/* From now on, runs inside the handler of each such event, with the happening as its argument. */
void probe_react(struct probe *probe, enum happening_kind kind, probe_action *action);

void probe_close(struct probe *probe);
void probe_destroy(struct probe *probe);

/* The oldest event of that kind that was not taken yet. Channel 0 stands for the connection. */
const struct happening *probe_await(struct probe *probe, enum happening_kind kind,
                                    channel_number channel);

/* How many wait to be taken. */
size_t probe_pending(struct probe *probe, enum happening_kind kind, channel_number channel);

/* These two wait for their event. */
void probe_open_channel(struct probe *probe, channel_number channel);
void probe_close_channel(struct probe *probe, channel_number channel);

/* Whether its broker is RabbitMQ of at least that version. */
bool probe_is_at_least(struct probe *probe, int major, int minor);

/* Takes the command's arguments, and waits for nothing. */
void probe_send(struct probe *probe, channel_number channel, struct command command);

/* Both take the command's arguments. A refusal closes the channel, which is then opened again. */
struct answer probe_ask(struct probe *probe, channel_number channel, struct command command);
const warren_error *probe_refusal(struct probe *probe, channel_number channel,
                                  struct command command);

/* Seals and takes `message`. */
void probe_publish(struct probe *probe, channel_number channel, struct route route,
                   warren_message *message, bool mandatory);
void probe_settle(struct probe *probe, channel_number channel, uint64_t tag,
                  enum settlement settlement);

#endif
