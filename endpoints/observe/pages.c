/* The monitor's HTTP pages: /metrics, /health, /alive and /report. Runs on the I/O thread. */
#include "endpoints/observe/pages.h"

#include "endpoints/observe/report.h"
#include "endpoints/observe/snapshot.h"

#include <event2/buffer.h>
#include <stdlib.h>
#include <string.h>

#define PLAIN_TEXT "text/plain; charset=utf-8"

/* Writes a page's body and returns its HTTP status. */
typedef int page_writer(struct evbuffer *body, const warren_report *report);

static int put_metrics(struct evbuffer *body, const warren_report *report) {
    char *text = warren_report_to_prometheus(report, NULL);
    const bool is_written = text && evbuffer_add(body, text, strlen(text)) == 0;
    free(text);
    return is_written ? HTTP_OK : HTTP_INTERNAL;
}

static int put_json_chunk(const char *chunk, size_t size, void *body) {
    return evbuffer_add(body, chunk, size);
}

static int put_report(struct evbuffer *body, const warren_report *report) {
    const bool is_written =
        json_dump_callback(report->json, put_json_chunk, body, JSON_COMPACT) == 0;
    evbuffer_add_printf(body, "\n");
    return is_written ? HTTP_OK : HTTP_INTERNAL;
}

static int put_liveness(struct evbuffer *body, const warren_report *report) {
    for (const warren_process_health *each = report->processes; each; each = each->next) {
        if (!each->is_stuck)
            continue;
        char id[NAME_SIZE];
        text_escape(id, sizeof id, each->id);
        evbuffer_add_printf(body, "process %s is stuck: one callback has run for %.0f s\n", id,
                            each->callback_seconds);
    }
    if (evbuffer_get_length(body))
        return HTTP_SERVUNAVAIL;
    evbuffer_add_printf(body, "ok\n");
    return HTTP_OK;
}

static int put_health(struct evbuffer *body, const warren_report *report) {
    if (!report->is_connected)
        evbuffer_add_printf(body, "the broker is away\n");
    const json_t *problems = report_problems(report);
    for (size_t i = 0; i < json_array_size(problems); i++)
        evbuffer_add_printf(body, "%s\n", json_string_value(json_array_get(problems, i)));
    return put_liveness(body, report);
}

static const struct page {
    const char *path;
    const char *content_type;
    page_writer *put;
} pages[] = {
    {"/metrics", "text/plain; version=0.0.4; charset=utf-8", put_metrics},
    {"/health", PLAIN_TEXT, put_health},
    {"/alive", PLAIN_TEXT, put_liveness},
    {"/report", "application/json", put_report},
};

static const struct page *page_for(const struct evhttp_request *request) {
    const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));
    for (size_t i = 0; path && i < LENGTH_OF(pages); i++) {
        const size_t length = strlen(pages[i].path);
        if (strncmp(path, pages[i].path, length) == 0 &&
            (!path[length] || strcmp(path + length, "/") == 0))
            return &pages[i];
    }
    return NULL;
}

static int put_page(struct evbuffer *body, const struct page *page, struct telemetry *telemetry) {
    if (!page) {
        for (size_t i = 0; i < LENGTH_OF(pages); i++)
            evbuffer_add_printf(body, "%s%s\n", i ? "" : "The pages are:\n", pages[i].path);
        return HTTP_NOTFOUND;
    }
    warren_report *report = report_read(snapshot_take(telemetry, NULL), NULL);
    const int status = report ? page->put(body, report) : HTTP_INTERNAL;
    warren_report_free(report);
    return status;
}

void pages_serve(struct evhttp_request *request, void *telemetry) {
    const struct page *page = page_for(request);
    struct evbuffer *body = evhttp_request_get_output_buffer(request);
    struct loop *loop = &((struct telemetry *)telemetry)->node->loop;
    pthread_mutex_lock(&loop->lock);
    const int status = put_page(body, page, telemetry);
    pthread_mutex_unlock(&loop->lock);
    if (evhttp_request_get_command(request) == EVHTTP_REQ_HEAD)
        evbuffer_drain(body, evbuffer_get_length(body));
    struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
    evhttp_add_header(headers, "Content-Type", page ? page->content_type : PLAIN_TEXT);
    evhttp_add_header(headers, "Connection", "close");
    evhttp_send_reply(request, status, NULL, NULL);
}
