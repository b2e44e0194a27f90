/* Hand-written rabbitmq-c loops: the baseline and the ceiling for Warren's benchmarks. One thread
 * in each of two programs, and the only code outside the AMQP transport that uses rabbitmq-c.
 *
 *   bare plain|batched|confirmed rpc|pubsub COUNT WINDOW [BYTES [RATE]]      (the broker is
 * WARREN_URL)
 *
 * plain    the library's own amqp_basic_publish and amqp_basic_ack, as its users write it
 * batched  the same frames gathered into one write for each read, with cumulative acks
 * confirmed  plain, but in RPC the broker does the work that Warren's guarantees ask of it: it
 *          confirms requests, and keeps replies until they are acknowledged. No expiration.
 * rpc      echo calls to a forked worker, WINDOW in flight, each with a deadline and an expiration
 * pubsub   confirmed publishes through a topic exchange to a forked, acknowledging consumer
 * RATE     messages a second, on a fixed schedule; 0 means as fast as possible
 */
#include "baseline.h"
#include "figures.h"

#if __has_include(<rabbitmq-c/amqp.h>)
#include <rabbitmq-c/amqp.h>
#include <rabbitmq-c/tcp_socket.h>
#else
#include <amqp.h>
#include <amqp_tcp_socket.h>
#endif

#include <arpa/inet.h>
#include <errno.h>
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define TEXT amqp_cstring_bytes
#define QUEUE TEXT("bare")
#define EXCHANGE TEXT("amq.topic")
#define TOPIC TEXT("bare.bench")

enum {
    CHANNEL = 1,
    PREFETCH = 512,
    REPLIES_PER_ACK = 128,
    DEFAULT_SIZE = 128,
    DEADLINE_SECONDS = 600,
    FRAME_MAX = 131072,
    FRAME_HEAD = 7,
    METHOD_HEAD = 4,
    CONTENT_HEAD = 12,
    ENCODE_ROOM = 4096,
    URL_SIZE = 1024,
};

struct delivery {
    uint64_t tag;
    const amqp_basic_properties_t *properties;
    amqp_bytes_t body;
};

static amqp_connection_state_t connection;
static bool is_batched;
static bool confirms_calls;
static bool is_rpc;
static long count;
static unsigned char *batch;
static size_t batch_size;
static uint64_t ack_up_to;

static void open_broker(void) {
    static char url[URL_SIZE];
    struct amqp_connection_info broker;
    const char *given = getenv("WARREN_URL");
    need(given && snprintf(url, sizeof url, "%s", given) < URL_SIZE &&
             amqp_parse_url(url, &broker) == AMQP_STATUS_OK,
         "reading WARREN_URL");
    connection = amqp_new_connection();
    amqp_socket_t *socket = connection ? amqp_tcp_socket_new(connection) : NULL;
    need(socket && amqp_socket_open(socket, broker.host, broker.port) == AMQP_STATUS_OK,
         "connecting");
    const amqp_rpc_reply_t login = amqp_login(connection, broker.vhost, 0, FRAME_MAX, 0,
                                              AMQP_SASL_METHOD_PLAIN, broker.user, broker.password);
    need(login.reply_type == AMQP_RESPONSE_NORMAL, "logging in");
    need(amqp_channel_open(connection, CHANNEL), "opening a channel");
}

static void close_broker(void) {
    amqp_connection_close(connection, AMQP_REPLY_SUCCESS);
    amqp_destroy_connection(connection);
}

/* ---- Sending ---- */

static void put_32(unsigned char *place, size_t value) {
    const uint32_t big_endian = htonl((uint32_t)value);
    memcpy(place, &big_endian, sizeof big_endian);
}

static unsigned char *next_payload(void) {
    return batch + batch_size + FRAME_HEAD;
}

/* Wraps the `size` bytes that the caller wrote at next_payload. */
static void end_frame(unsigned char type, size_t size) {
    unsigned char *frame = batch + batch_size;
    frame[0] = type;
    frame[1] = 0;
    frame[2] = CHANNEL;
    put_32(frame + 3, size);
    frame[FRAME_HEAD + size] = AMQP_FRAME_END;
    batch_size += FRAME_HEAD + size + 1;
}

static void put_method(amqp_method_number_t id, void *method) {
    unsigned char *payload = next_payload();
    put_32(payload, id);
    const int size =
        amqp_encode_method(id, method, (amqp_bytes_t){ENCODE_ROOM, payload + METHOD_HEAD});
    need(size >= 0, "encoding a method");
    end_frame(AMQP_FRAME_METHOD, METHOD_HEAD + (size_t)size);
}

static void put_content(amqp_basic_properties_t *properties, amqp_bytes_t body) {
    unsigned char *payload = memset(next_payload(), 0, CONTENT_HEAD);
    payload[1] = AMQP_BASIC_CLASS;
    put_32(payload + CONTENT_HEAD - sizeof(uint32_t), body.len);
    const int size = amqp_encode_properties(AMQP_BASIC_CLASS, properties,
                                            (amqp_bytes_t){ENCODE_ROOM, payload + CONTENT_HEAD});
    need(size >= 0, "encoding properties");
    end_frame(AMQP_FRAME_HEADER, CONTENT_HEAD + (size_t)size);
    memcpy(next_payload(), body.bytes, body.len);
    end_frame(AMQP_FRAME_BODY, body.len);
}

static void publish(amqp_basic_publish_t to, amqp_basic_properties_t *properties,
                    amqp_bytes_t body) {
    if (is_batched) {
        put_method(AMQP_BASIC_PUBLISH_METHOD, &to);
        put_content(properties, body);
    } else {
        need(amqp_basic_publish(connection, CHANNEL, to.exchange, to.routing_key, to.mandatory,
                                false, properties, body) == AMQP_STATUS_OK,
             "publishing");
    }
}

static void acknowledge(uint64_t tag) {
    if (is_batched)
        ack_up_to = tag;
    else
        need(amqp_basic_ack(connection, CHANNEL, tag, false) == AMQP_STATUS_OK, "acknowledging");
}

static void flush(void) {
    if (ack_up_to)
        put_method(AMQP_BASIC_ACK_METHOD, &(amqp_basic_ack_t){ack_up_to, true});
    const int socket = amqp_get_sockfd(connection);
    for (size_t done = 0; done < batch_size;) {
        const ssize_t written = write(socket, batch + done, batch_size - done);
        need(written >= 0 || errno == EAGAIN, "writing");
        if (written < 0)
            poll(&(struct pollfd){.fd = socket, .events = POLLOUT}, 1, -1);
        else
            done += (size_t)written;
    }
    batch_size = 0;
    ack_up_to = 0;
}

/* ---- Receiving ---- */

static amqp_frame_t next_frame(void) {
    amqp_frame_t frame;
    if (!amqp_data_in_buffer(connection) && !amqp_frames_enqueued(connection))
        flush();
    need(amqp_simple_wait_frame(connection, &frame) == AMQP_STATUS_OK, "reading");
    return frame;
}

static const void *next_method(amqp_method_number_t id) {
    amqp_maybe_release_buffers(connection);
    amqp_frame_t frame = next_frame();
    while (confirms_calls && frame.payload.method.id == AMQP_BASIC_ACK_METHOD)
        frame = next_frame();
    need(frame.payload.method.id == id, "getting the expected method");
    return frame.payload.method.decoded;
}

static struct delivery receive(void) {
    const amqp_basic_deliver_t *deliver = next_method(AMQP_BASIC_DELIVER_METHOD);
    const amqp_frame_t header = next_frame();
    const amqp_frame_t body = next_frame();
    return (struct delivery){deliver->delivery_tag, header.payload.properties.decoded,
                             body.payload.body_fragment};
}

static void consume(amqp_bytes_t queue, bool no_ack) {
    need(amqp_basic_consume(connection, CHANNEL, queue, amqp_empty_bytes, false, no_ack, false,
                            amqp_empty_table),
         "consuming");
}

/* ---- The two ends ---- */

static void run_worker(void) {
    open_broker();
    amqp_queue_delete(connection, CHANNEL, QUEUE, false, false);
    amqp_queue_declare(connection, CHANNEL, QUEUE, false, true, false, false, amqp_empty_table);
    amqp_queue_bind(connection, CHANNEL, QUEUE, EXCHANGE, TOPIC, amqp_empty_table);
    amqp_basic_qos(connection, CHANNEL, 0, PREFETCH, false);
    consume(QUEUE, false);
    baseline_report_ready(0);
    for (long number = 0; number < count; number++) {
        const struct delivery request = receive();
        amqp_basic_properties_t reply = {._flags = AMQP_BASIC_CORRELATION_ID_FLAG,
                                         .correlation_id = request.properties->correlation_id};
        if (is_rpc)
            publish((amqp_basic_publish_t){.routing_key = request.properties->reply_to}, &reply,
                    request.body);
        else
            figures_note_arrived(number);
        acknowledge(request.tag);
    }
    flush();
    close_broker();
}

static void run_calls(long window, amqp_bytes_t body) {
    const amqp_queue_declare_ok_t *declared = amqp_queue_declare(
        connection, CHANNEL, amqp_empty_bytes, false, false, true, true, amqp_empty_table);
    need(declared, "declaring the reply queue");
    const amqp_bytes_t replies = amqp_bytes_malloc_dup(declared->queue);
    need(replies.bytes, "allocating");
    if (confirms_calls)
        amqp_confirm_select(connection, CHANNEL);
    consume(replies, !confirms_calls);
    amqp_table_entry_t deadline = {
        TEXT("reply-by"), {AMQP_FIELD_KIND_I64, {.i64 = (time(NULL) + DEADLINE_SECONDS) * 1000}}};
    amqp_basic_properties_t properties = {
        ._flags = AMQP_BASIC_REPLY_TO_FLAG | AMQP_BASIC_CORRELATION_ID_FLAG | AMQP_BASIC_TYPE_FLAG |
                  (confirms_calls ? 0 : AMQP_BASIC_EXPIRATION_FLAG) | AMQP_BASIC_HEADERS_FLAG,
        .reply_to = replies,
        .correlation_id = TEXT("0123456789abcdef"),
        .type = TEXT("echo"),
        .expiration = TEXT("30000"),
        .headers = {1, &deadline},
    };
    for (long sent = 0, done = 0; done < count; done++) {
        for (; sent < count && sent - done < window; sent++) {
            figures_note_sent(sent);
            publish((amqp_basic_publish_t){.routing_key = QUEUE, .mandatory = true}, &properties,
                    body);
        }
        const struct delivery reply = receive();
        need(reply.body.len == body.len, "the echo");
        if (confirms_calls && reply.tag % REPLIES_PER_ACK == 0)
            amqp_basic_ack(connection, CHANNEL, reply.tag, true);
        figures_note_arrived(done);
    }
    amqp_bytes_free(replies);
}

static void run_publishes(long window, amqp_bytes_t body) {
    amqp_confirm_select(connection, CHANNEL);
    for (long sent = 0, done = 0; done < count;) {
        for (; sent < count && sent - done < window; sent++) {
            figures_note_sent(sent);
            publish((amqp_basic_publish_t){.exchange = EXCHANGE, .routing_key = TOPIC},
                    &(amqp_basic_properties_t){0}, body);
        }
        const amqp_basic_ack_t *confirm = next_method(AMQP_BASIC_ACK_METHOD);
        done = confirm->multiple ? (long)confirm->delivery_tag : done + 1;
    }
}

static _Noreturn void refuse_arguments(void) {
    fputs("Usage: bare plain|batched|confirmed rpc|pubsub COUNT WINDOW [BYTES [RATE]]\n"
          "BYTES must fit one frame: 1 to 131064.\n",
          stderr);
    exit(2);
}

static bool is_second_choice(const char *word, const char *first, const char *second) {
    if (strcmp(word, first) != 0 && strcmp(word, second) != 0)
        refuse_arguments();
    return strcmp(word, second) == 0;
}

int main(int argc, char **argv) {
    if (argc < 5 || argc > 7)
        refuse_arguments();
    is_rpc = is_second_choice(argv[2], "pubsub", "rpc");
    confirms_calls = is_rpc && strcmp(argv[1], "confirmed") == 0;
    is_batched = !confirms_calls && is_second_choice(argv[1], "plain", "batched");
    count = baseline_number(argv[3], 1, BASELINE_MAX_COUNT);
    const long window = baseline_number(argv[4], 1, BASELINE_MAX_COUNT);
    const size_t size =
        argc > 5 ? (size_t)baseline_number(argv[5], 1, FRAME_MAX - FRAME_HEAD - 1) : DEFAULT_SIZE;
    const long rate = argc > 6 ? baseline_number(argv[6], 0, BASELINE_MAX_COUNT) : 0;

    static char bytes[FRAME_MAX];
    const amqp_bytes_t body = {size, memset(bytes, 'x', size)};
    batch = malloc((size_t)(window + PREFETCH) * (size + ENCODE_ROOM));
    need(batch && figures_prepare(count, rate), "allocating");
    baseline_start_worker(run_worker);
    open_broker();

    (is_rpc ? run_calls : run_publishes)(window, body);
    baseline_wait_for_worker();
    figures_print();
    close_broker();
    return EXIT_SUCCESS;
}
