/* ZeroMQ's inproc transport between two threads: the peer of mem://.
 *
 *   zeromq oneway COUNT BYTES          PUSH to PULL
 *   zeromq echo COUNT BYTES WINDOW     DEALER to DEALER and back, WINDOW in flight
 *
 * Like `warren bench`, it numbers each body and checks all of it on arrival. */
#include "baseline.h"
#include "figures.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <zmq.h>

enum { MOST_BYTES = 1 << 20, MOST_WINDOW = 1000 };

static const char address[] = "inproc://bench";
static char filler[MOST_BYTES];
static long count;
static size_t size;

static void send_number(void *socket, long number) {
    static char draft[MOST_BYTES];
    if (number == 0)
        memcpy(draft, filler, size);
    figures_note_sent(number);
    need(zmq_send(socket, memcpy(draft, &number, sizeof number), size, 0) >= 0, "sending");
}

static void receive_number(void *socket, long number) {
    zmq_msg_t message;
    zmq_msg_init(&message);
    need(zmq_msg_recv(&message, socket, 0) == (int)size, "receiving");
    const char *data = zmq_msg_data(&message);
    need(memcmp(data, &number, sizeof number) == 0 &&
             memcmp(data + sizeof number, filler, size - sizeof number) == 0,
         "checking a body");
    zmq_msg_close(&message);
    figures_note_arrived(number);
}

static void *pull_all(void *socket) {
    for (long number = 0; number < count; number++)
        receive_number(socket, number);
    return NULL;
}

static void *echo_all(void *socket) {
    zmq_msg_t message;
    zmq_msg_init(&message);
    for (long number = 0; number < count; number++)
        need(zmq_msg_recv(&message, socket, 0) >= 0 && zmq_msg_send(&message, socket, 0) >= 0,
             "echoing");
    return NULL;
}

int main(int argc, char **argv) {
    const bool is_echo = argc == 5 && strcmp(argv[1], "echo") == 0;
    if (!is_echo && (argc != 4 || strcmp(argv[1], "oneway") != 0)) {
        fputs("Usage: zeromq oneway COUNT BYTES | echo COUNT BYTES WINDOW\n", stderr);
        return 2;
    }
    count = baseline_number(argv[2], 1, BASELINE_MAX_COUNT);
    size = (size_t)baseline_number(argv[3], sizeof(long), MOST_BYTES);
    const long window = is_echo ? baseline_number(argv[4], 1, MOST_WINDOW) : count;
    memset(filler, 'x', size);
    need(figures_prepare(count, 0), "allocating");

    void *context = zmq_ctx_new();
    void *near = zmq_socket(context, is_echo ? ZMQ_DEALER : ZMQ_PUSH);
    void *far = zmq_socket(context, is_echo ? ZMQ_DEALER : ZMQ_PULL);
    need(near && far && zmq_bind(far, address) == 0 && zmq_connect(near, address) == 0,
         "connecting");
    pthread_t worker;
    need(pthread_create(&worker, NULL, is_echo ? echo_all : pull_all, far) == 0, "starting");

    for (long sent = 0, done = 0; done < count; done++) {
        for (; sent < count && sent - done < window; sent++)
            send_number(near, sent);
        if (is_echo)
            receive_number(near, done);
    }
    pthread_join(worker, NULL);
    figures_print();
    zmq_close(near);
    zmq_close(far);
    return zmq_ctx_term(context);
}
