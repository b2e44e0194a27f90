/* The monitor's HTTP pages: /metrics, /health, /alive and /report. Runs on the I/O thread. */
#ifndef ENDPOINTS_OBSERVE_PAGES_H
#define ENDPOINTS_OBSERVE_PAGES_H

#include <event2/http.h>

/* An evhttp callback, whose argument is the node's telemetry. */
void pages_serve(struct evhttp_request *request, void *telemetry);

#endif
