/*
 * Lists a node's open servers, and answers discovery requests with the node's report. Any thread
 * may change the list, under the telemetry's lock. The I/O thread answers the requests.
 */
#include "endpoints/observe/directory.h"

#include "core/error.h"
#include "core/headers.h"
#include "endpoints/observe/snapshot.h"

#include <string.h>

/* Larger requests are ignored, so that parsing one cannot hold up the I/O thread. */
enum { MAX_REQUEST_BYTES = 4096 };

static bool serves(struct telemetry *telemetry, const char *service) {
    pthread_mutex_lock(&telemetry->lock);
    struct listing *listing = TAILQ_FIRST(&telemetry->listings);
    while (listing && service && strcmp(listing->service, service) != 0)
        listing = TAILQ_NEXT(listing, link);
    pthread_mutex_unlock(&telemetry->lock);
    return listing != NULL;
}

static void on_discovery_request(struct subscription *subscription, const struct arrival *arrival) {
    struct telemetry *telemetry = CONTAINER_OF(subscription, struct telemetry, subscription);
    warren_message *request = arrival->message;
    if (!message_check(request, MAX_REQUEST_BYTES, NULL))
        return;
    const char *service =
        json_string_value(json_object_get(warren_message_json(request, NULL), "service"));
    if (!serves(telemetry, service))
        return;
    warren_message *report = warren_message_from_json(snapshot_take(telemetry, service));
    warren_message_set_header(report, HEADER_SOURCE, telemetry->node->id);
    control_bus_reply(telemetry->bus, request, report);
}

struct open_args {
    struct telemetry *telemetry;
    struct control_bus *bus;
    warren_error *error;
    bool is_listening;
};

static void open_subscription(void *argument) {
    struct open_args *open_args = argument;
    struct telemetry *telemetry = open_args->telemetry;
    telemetry->bus = open_args->bus;
    telemetry->subscription.received = on_discovery_request;
    open_args->is_listening = telemetry->subscription.binding ||
                              control_bus_subscribe(telemetry->bus, &telemetry->subscription,
                                                    KEY_OF_REPORTS, open_args->error);
}

bool directory_prepare(warren_node *node, warren_error *error) {
    struct open_args open_args = {telemetry_of(node, error), control_bus_of(node, error), error};
    return open_args.telemetry && open_args.bus &&
           node_call(node, open_subscription, &open_args, error) && open_args.is_listening;
}

void directory_add(warren_node *node, struct listing *listing) {
    struct telemetry *telemetry = telemetry_peek(node);
    pthread_mutex_lock(&telemetry->lock);
    TAILQ_INSERT_TAIL(&telemetry->listings, listing, link);
    listing->is_listed = true;
    pthread_mutex_unlock(&telemetry->lock);
}

void directory_remove(warren_node *node, struct listing *listing) {
    struct telemetry *telemetry = telemetry_peek(node);
    pthread_mutex_lock(&telemetry->lock);
    if (listing->is_listed)
        TAILQ_REMOVE(&telemetry->listings, listing, link);
    listing->is_listed = false;
    pthread_mutex_unlock(&telemetry->lock);
}
