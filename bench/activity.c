/* Usage: activity PATH-OF-ACTIVITY-BROKER [EVENTS [URL]]
 *
 * Starts the activity broker, sends it events that are shuffled in blocks, and compares what each
 * user gets with a model. One thread writes and owns the model; the main thread reads. */
#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { DEFAULT_EVENTS = 10000000, USERS = 100, BLOCK = 100, LINE_SIZE = 48, SILENCE_MS = 60000 };
enum { DECIMAL = 10, KIB = 1024 };

/* Stands for all the bytes of one user's lines, in order. */
struct digest {
    uint64_t hash;
    uint64_t lines;
};

static long events = DEFAULT_EVENTS;
static struct digest expected[USERS], received[USERS];
static bool follows[USERS][USERS];
static pid_t broker;
static FILE *notices;

static void digest_add(struct digest *digest, const char *bytes, size_t size) {
    for (size_t i = 0; i < size; i++) {
        digest->hash = (digest->hash ^ (unsigned char)bytes[i]) * UINT64_C(0x100000001B3);
        digest->lines += bytes[i] == '\n';
    }
}

/* ---- The source and its model ---- */

static unsigned draw(unsigned bound) {
    static unsigned short seed[3] = {1, 2, 3};
    return (unsigned)nrand48(seed) % bound;
}

/* Of 200 events, 1 is a broadcast and 10 are status updates. */
static char draw_kind(void) {
    const unsigned lot = draw(200);
    return (char)(lot < 1 ? 'B' : lot < 11 ? 'S' : lot < 51 ? 'F' : lot < 131 ? 'U' : 'P');
}

/* The last one is a broadcast, so that every user knows the end. */
static void make_event(long number, char line[LINE_SIZE]) {
    const int kind = number == events ? 'B' : draw_kind();
    const unsigned from = draw(USERS);
    const unsigned to = draw(USERS);
    if (kind == 'B')
        snprintf(line, LINE_SIZE, "%ld|B\r\n", number);
    else if (kind == 'S')
        snprintf(line, LINE_SIZE, "%ld|S|%u\r\n", number, from);
    else
        snprintf(line, LINE_SIZE, "%ld|%c|%u|%u\r\n", number, kind, from, to);
    if (kind == 'F' || kind == 'U')
        follows[to][from] = kind == 'F';
    if (kind == 'F' || kind == 'P')
        digest_add(&expected[to], line, strlen(line));
    for (unsigned user = 0; (kind == 'B' || kind == 'S') && user < USERS; user++)
        if (kind == 'B' || follows[from][user])
            digest_add(&expected[user], line, strlen(line));
}

static void *send_events(void *stream) {
    for (long first = 1; first <= events; first += BLOCK) {
        char lines[BLOCK][LINE_SIZE];
        unsigned order[BLOCK] = {0};
        unsigned count = 0;
        for (; count < BLOCK && first + count <= events; count++) {
            make_event(first + count, lines[count]);
            const unsigned other = draw(count + 1);
            order[count] = order[other];
            order[other] = count;
        }
        for (unsigned i = 0; i < count; i++)
            fputs(lines[order[i]], stream);
    }
    if (fclose(stream) != 0)
        err(EXIT_FAILURE, "cannot send the events");
    return NULL;
}

/* ---- The broker and its users ---- */

static void start_broker(const char *path, const char *url) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0 || (broker = fork()) < 0)
        err(EXIT_FAILURE, "cannot start %s", path);
    if (broker == 0) {
        prctl(PR_SET_PDEATHSIG, SIGTERM);
        dup2(ends[1], STDERR_FILENO);
        execl(path, path, "--event_source_port=0", "--subscriber_port=0", "--url", url, NULL);
        err(EXIT_FAILURE, "cannot start %s", path);
    }
    close(ends[1]);
    if (!(notices = fdopen(ends[0], "r")))
        err(EXIT_FAILURE, "cannot read from %s", path);
}

/* Returns the number that ends the broker's next line, which must hold `words`. */
static long await_notice(const char *words) {
    char line[KIB] = "";
    if (!fgets(line, sizeof line, notices) || !strstr(line, words))
        errx(EXIT_FAILURE, "the broker did not say \"%s\", but: %s", words, line);
    const char *last_word = strrchr(line, ' ');
    return last_word ? strtol(last_word, NULL, DECIMAL) : 0;
}

static int connect_to(long port) {
    const struct sockaddr_in address = {.sin_family = AF_INET,
                                        .sin_port = htons((uint16_t)port),
                                        .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    const int descriptor = socket(AF_INET, SOCK_STREAM, 0);
    if (descriptor < 0 || connect(descriptor, (const struct sockaddr *)&address, sizeof address))
        err(EXIT_FAILURE, "cannot connect to port %ld", port);
    return descriptor;
}

/* Returns whether that was the end of the user's lines. */
static bool read_some(int descriptor, unsigned user, const char *last_line) {
    static char bytes[USERS][LINE_SIZE + 64 * KIB];
    char *fresh = bytes[user] + LINE_SIZE; /* Ahead of it stays the end of what came before. */
    const ssize_t size = read(descriptor, fresh, sizeof bytes[user] - LINE_SIZE);
    if (size <= 0)
        errx(EXIT_FAILURE, "user %u was disconnected", user);
    digest_add(&received[user], fresh, (size_t)size);
    memmove(bytes[user], bytes[user] + size, LINE_SIZE);
    return memcmp(fresh - strlen(last_line), last_line, strlen(last_line)) == 0;
}

static void read_all(struct pollfd users[USERS]) {
    char last_line[LINE_SIZE];
    snprintf(last_line, sizeof last_line, "%ld|B\r\n", events);
    for (unsigned left = USERS; left > 0;) {
        if (poll(users, USERS, SILENCE_MS) <= 0)
            errx(EXIT_FAILURE, "%u users never got the last event", left);
        for (unsigned user = 0; user < USERS; user++)
            if (users[user].revents && read_some(users[user].fd, user, last_line)) {
                users[user].fd = -1;
                left--;
            }
    }
}

static double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static int report(double seconds) {
    struct rusage usage;
    int status = 0;
    if (kill(broker, SIGTERM) != 0 || wait4(broker, &status, 0, &usage) < 0 || status != 0)
        errx(EXIT_FAILURE, "the broker did not end well");
    unsigned correct = 0;
    unsigned long lines = 0;
    for (unsigned user = 0; user < USERS; user++) {
        correct += received[user].hash == expected[user].hash &&
                   received[user].lines == expected[user].lines;
        lines += received[user].lines;
    }
    printf("%ld events, %lu lines, %u of %d users correct\n", events, lines, correct, USERS);
    printf("%.1f s, %.0f events/s; the broker's peak resident memory: %.1f MiB\n", seconds,
           (double)events / seconds, (double)usage.ru_maxrss / KIB);
    return correct == USERS ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(int count, char **arguments) {
    if (count < 2 || (count > 2 && (events = strtol(arguments[2], NULL, DECIMAL)) < 1))
        errx(2, "usage: activity PATH-OF-ACTIVITY-BROKER [EVENTS [URL]]");
    start_broker(arguments[1], count > 3 ? arguments[3] : "mem://activity");
    const long subscriber_port = await_notice("for subscribers");
    const long source_port = await_notice("for events");
    await_notice("ready");
    struct pollfd users[USERS];
    for (unsigned user = 0; user < USERS; user++) {
        users[user] = (struct pollfd){.fd = connect_to(subscriber_port), .events = POLLIN};
        dprintf(users[user].fd, "%u\r\n", user);
        await_notice("connected");
    }
    const double start = seconds_now();
    FILE *source = fdopen(connect_to(source_port), "w");
    pthread_t sender;
    if (!source || pthread_create(&sender, NULL, send_events, source) != 0)
        errx(EXIT_FAILURE, "cannot start the source");
    read_all(users);
    pthread_join(sender, NULL);
    return report(seconds_now() - start);
}
