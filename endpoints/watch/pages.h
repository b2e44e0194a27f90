/* What the HTTP endpoint answers: metrics, health and the report. On the I/O thread. */
#ifndef ENDPOINTS_WATCH_PAGES_H
#define ENDPOINTS_WATCH_PAGES_H

#include <event2/http.h>

/* An evhttp callback, whose argument is the node's watch. */
void pages_serve(struct evhttp_request *request, void *watch);

#endif
