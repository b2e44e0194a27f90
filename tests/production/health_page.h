/* A node's HTTP pages, as a readiness check sees them. Whatever goes wrong fails the test. */
#ifndef PRODUCTION_HEALTH_PAGE_H
#define PRODUCTION_HEALTH_PAGE_H

#include "core/text.h"
#include "support/loopback.h"
#include "support/rig.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static uint16_t monitor_port;
static char page[1 << 16];

static inline void open_monitor(warren_node *node) {
    warren_error failure = {0};
    warren_monitor *monitor =
        warren_monitor_open(node, &(warren_monitor_options){.any_port = true}, &failure);
    assert_ok(monitor, &failure);
    monitor_port = (uint16_t)warren_monitor_port(monitor);
}

/* Returns the status, and leaves the whole response in `page`. */
static inline long get_page(const char *path) {
    const struct sockaddr_in address = loopback_address(monitor_port);
    const int peer = socket(AF_INET, SOCK_STREAM, 0);
    ck_assert_int_eq(connect(peer, (const struct sockaddr *)&address, sizeof address), 0);
    text_format(page, sizeof page, "GET %s HTTP/1.1\r\nHost: test\r\n\r\n", path);
    ck_assert_int_gt(send(peer, page, strlen(page), MSG_NOSIGNAL), 0);
    const ssize_t size = recv(peer, page, sizeof page - 1, MSG_WAITALL);
    close(peer);
    ck_assert_int_gt(size, 0);
    page[size] = '\0';
    return strtol(page + strlen("HTTP/1.1"), NULL, 10);
}

#define assert_page_has(words) ck_assert_msg(strstr(page, words), "no %s in %.900s", words, page)

/* Waits until /health fails with `words` among its reasons. */
#define await_unhealthy(words) assert_eventually(get_page("/health") == 503 && strstr(page, words))

#endif
