/* Echo calls through core NATS to a forked worker in a queue group, with nats.c.
 *
 *   nats COUNT WINDOW BYTES RATE      (the server is NATS_URL; a RATE of 0 means no limit)
 *
 * With one in flight it uses the library's blocking request, and both ends write at once. With
 * more, it publishes requests with one reply subject, and the library gathers its writes. Like
 * `warren bench`, it numbers each body and checks all of it on arrival. */
#include "baseline.h"
#include "figures.h"

#include <nats/nats.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_BYTES = 1 << 16, MOST_WINDOW = 1024, TIMEOUT_MS = 30000 };

static const char service[] = "bench.echo";
static const char reply_subject[] = "bench.replies";
static char filler[MOST_BYTES];
static char draft[MOST_BYTES];
static long count;
static long window;
static int size;

static void check(natsStatus status, const char *action) {
    if (status != NATS_OK)
        nats_PrintLastErrorStack(stderr);
    need(status == NATS_OK, action);
}

static natsConnection *open_connection(void) {
    const char *url = getenv("NATS_URL");
    need(url, "reading NATS_URL");
    natsOptions *options = NULL;
    natsConnection *connection = NULL;
    check(natsOptions_Create(&options), "allocating");
    check(natsOptions_SetURL(options, url), "reading NATS_URL");
    check(natsOptions_SetSendAsap(options, window == 1), "setting an option");
    check(natsConnection_Connect(&connection, options), "connecting");
    natsOptions_Destroy(options);
    return connection;
}

static natsMsg *next_message(natsSubscription *subscription) {
    natsMsg *message = NULL;
    check(natsSubscription_NextMsg(&message, subscription, TIMEOUT_MS), "receiving");
    return message;
}

static void run_worker(void) {
    natsConnection *connection = open_connection();
    natsSubscription *requests = NULL;
    check(natsConnection_QueueSubscribeSync(&requests, connection, service, "workers"),
          "subscribing");
    check(natsConnection_Flush(connection), "subscribing");
    baseline_report_ready(0);
    for (long number = 0; number < count; number++) {
        natsMsg *request = next_message(requests);
        check(natsConnection_Publish(connection, natsMsg_GetReply(request),
                                     natsMsg_GetData(request), natsMsg_GetDataLength(request)),
              "replying");
        natsMsg_Destroy(request);
    }
    check(natsConnection_Flush(connection), "replying");
    natsSubscription_Destroy(requests);
    natsConnection_Destroy(connection);
}

static const void *next_body(long number) {
    figures_note_sent(number);
    return memcpy(draft, &number, sizeof number);
}

static void take_reply(natsMsg *reply, long number) {
    const char *data = natsMsg_GetData(reply);
    need(natsMsg_GetDataLength(reply) == size && memcmp(data, &number, sizeof number) == 0 &&
             memcmp(data + sizeof number, filler, (size_t)size - sizeof number) == 0,
         "checking a body");
    natsMsg_Destroy(reply);
    figures_note_arrived(number);
}

static void call_blocking(natsConnection *connection) {
    for (long number = 0; number < count; number++) {
        natsMsg *reply = NULL;
        check(natsConnection_Request(&reply, connection, service, next_body(number), size,
                                     TIMEOUT_MS),
              "calling");
        take_reply(reply, number);
    }
}

static void call_with_window(natsConnection *connection) {
    natsSubscription *replies = NULL;
    check(natsConnection_SubscribeSync(&replies, connection, reply_subject), "subscribing");
    for (long sent = 0, done = 0; done < count; done++) {
        for (; sent < count && sent - done < window; sent++)
            check(natsConnection_PublishRequest(connection, service, reply_subject, next_body(sent),
                                                size),
                  "calling");
        take_reply(next_message(replies), done);
    }
    natsSubscription_Destroy(replies);
}

int main(int argc, char **argv) {
    if (argc != 5) {
        fputs("Usage: nats COUNT WINDOW BYTES RATE\n", stderr);
        return 2;
    }
    count = baseline_number(argv[1], 1, BASELINE_MAX_COUNT);
    window = baseline_number(argv[2], 1, MOST_WINDOW);
    size = (int)baseline_number(argv[3], sizeof(long), MOST_BYTES);
    need(figures_prepare(count, baseline_number(argv[4], 0, BASELINE_MAX_COUNT)), "allocating");
    memset(filler, 'x', (size_t)size);
    memset(draft, 'x', (size_t)size);

    baseline_start_worker(run_worker);
    natsConnection *connection = open_connection();
    (window == 1 ? call_blocking : call_with_window)(connection);
    baseline_wait_for_worker();
    figures_print();
    natsConnection_Destroy(connection);
    return EXIT_SUCCESS;
}
