/*
 * Lists a node's open servers, and answers discovery requests with the node's report. Any thread
 * may change the list, under the telemetry's lock. The I/O thread answers the requests.
 */
#ifndef ENDPOINTS_OBSERVE_DIRECTORY_H
#define ENDPOINTS_OBSERVE_DIRECTORY_H

#include <jansson.h>
#include <sys/queue.h>
#include <warren/node.h>

/* The routing key of discovery requests on the exchange SPACE.control. */
#define KEY_OF_REPORTS "report"

/* A server's entry in the list, embedded in the server. Zero it and set the first two fields. */
struct listing {
    const char *service;
    /* Runs on the I/O thread. Returns the server's part of the report, or NULL if out of memory. */
    json_t *(*describe)(const struct listing *listing, bool with_schemas);
    bool is_listed;
    TAILQ_ENTRY(listing) link;
};

/* Makes the node answer discovery requests from now on. Call it before a server opens. */
bool directory_prepare(warren_node *node, warren_error *error);

/* Neither waits for the I/O thread. Removing a listing twice is harmless. */
void directory_add(warren_node *node, struct listing *listing);
void directory_remove(warren_node *node, struct listing *listing);

#endif
