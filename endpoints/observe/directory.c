/* A node's open servers, and its answer to whoever asks for its report. Any thread, under the
 * telemetry's lock; the I/O thread answers. */
#include "endpoints/observe/directory.h"

#include "core/error.h"

#include "endpoints/observe/snapshot.h"

#include <string.h>

/* A question that is longer is not worth the I/O thread's time to parse. */
enum { MOST_QUESTION_BYTES = 4096 };

static bool serves(struct telemetry *telemetry, const char *service) {
    pthread_mutex_lock(&telemetry->lock);
    struct listing *listing = TAILQ_FIRST(&telemetry->listings);
    while (listing && service && strcmp(listing->service, service) != 0)
        listing = TAILQ_NEXT(listing, link);
    pthread_mutex_unlock(&telemetry->lock);
    return listing != NULL;
}

static void answer(struct subscription *subscription, const struct arrival *arrival) {
    struct telemetry *telemetry = CONTAINER_OF(subscription, struct telemetry, subscription);
    warren_message *question = arrival->message;
    if (!message_check(question, MOST_QUESTION_BYTES, NULL))
        return;
    const json_t *service = json_object_get(warren_message_json(question, NULL), "service");
    if (serves(telemetry, json_string_value(service)))
        control_bus_reply(telemetry->bus, question,
                          warren_message_from_json(snapshot_take(telemetry)));
}

struct opening {
    struct telemetry *telemetry;
    struct control_bus *bus;
    warren_error *error;
    bool is_listening;
};

static void open_subscription(void *argument) {
    struct opening *opening = argument;
    struct telemetry *telemetry = opening->telemetry;
    telemetry->bus = opening->bus;
    telemetry->subscription.received = answer;
    opening->is_listening = telemetry->subscription.binding ||
                            control_bus_subscribe(telemetry->bus, &telemetry->subscription,
                                                  KEY_OF_REPORTS, opening->error);
}

bool directory_prepare(warren_node *node, warren_error *error) {
    struct opening opening = {telemetry_of(node, error), control_bus_of(node, error), error};
    return opening.telemetry && opening.bus &&
           node_call(node, open_subscription, &opening, error) && opening.is_listening;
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
