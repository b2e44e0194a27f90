/* `warren shell`: subscribes, publishes and calls, a line at a time. Main thread. */
#include "body.h"
#include "command.h"
#include "connection.h"
#include "shell/console.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <warren/warren.h>

static const char blanks[] = " \t";

static warren_rpc_client_options call_options;
static warren_process *process;
static warren_publisher *publisher;
static warren_subscriber *subscriber;
static json_t *patterns; /* The subscribed patterns, as an object's keys. */
static bool wants_to_quit;

/* Removes the first word from `*rest` and returns it. At the end of the line it is empty. */
static char *next_word(char **rest) {
    char *word = *rest + strspn(*rest, blanks);
    /* Accept quotes: people put them around `#` and `*` out of habit. */
    const char quote[] = {*word, '\0'};
    const bool is_quoted = (*word == '\'' || *word == '"') && strchr(word + 1, *word);
    word += is_quoted;
    char *end = word + strcspn(word, is_quoted ? quote : blanks);
    *rest = end + (*end != '\0');
    *rest += strspn(*rest, blanks);
    *end = '\0';
    return word;
}

/*
 * Returns a new message, or prints an error and returns NULL. Single quotes around the text are
 * removed, which is safe because JSON never starts with one.
 */
static warren_message *body_of(const char *text) {
    size_t size = strlen(text);
    while (size && strchr(blanks, text[size - 1]))
        size--;
    const bool is_quoted = size >= 2 && text[0] == '\'' && text[size - 1] == '\'';
    const uint64_t number = console_is_interactive() ? 1 : console_line_number();
    if (is_quoted)
        return body_from_line(text + 1, size - 2, number);
    return size ? body_from_line(text, size, number) : body_from_operand(NULL);
}

static enum exit_status usage_error(const char *usage) {
    complain("usage: %s", usage);
    return EXIT_USAGE;
}

static void print_delivery(warren_delivery *delivery, void *state) {
    const warren_message *message = warren_delivery_message(delivery);
    char label[WARREN_NAME_MAX + sizeof ": "];
    snprintf(label, sizeof label, "%s: ", warren_delivery_topic(delivery));
    console_print(label, warren_message_data(message), warren_message_size(message));
}

static enum exit_status subscribe(char *rest) {
    warren_error error = {0};
    const char *pattern = NULL;
    json_t *unused = NULL;
    if (!*rest)
        json_object_foreach(patterns, pattern, unused)
            console_print(pattern, "", 0);
    while (*rest && warren_subscribe(subscriber, pattern = next_word(&rest), &error))
        json_object_set_new_nocheck(patterns, pattern, json_null());
    return report(&error);
}

static enum exit_status unsubscribe(char *rest) {
    warren_error error = {0};
    if (!*rest)
        return usage_error("unsub PATTERN...");
    while (*rest && !error.kind) {
        const char *pattern = next_word(&rest);
        if (json_object_del(patterns, pattern) != 0) {
            complain("not subscribed to \"%s\"", pattern);
            return EXIT_USAGE;
        }
        warren_unsubscribe(subscriber, pattern, &error);
    }
    return report(&error);
}

/* ---- Waiting for a result while messages keep arriving ---- */

struct outcome {
    bool is_done;
    bool is_abandoned;
    enum exit_status status;
};

static void on_outcome(warren_message *result, const warren_error *error, void *state) {
    struct outcome *outcome = state;
    outcome->is_done = true;
    if (error && !outcome->is_abandoned)
        outcome->status = report_call(error, result);
}

/* Takes ownership of `future`. If it is NULL, `error` says why. */
static enum exit_status await(warren_future *future, bool has_result, warren_error *error) {
    struct outcome outcome = {0};
    if (!warren_future_then(future, process, on_outcome, &outcome, error)) {
        outcome.status = report(error);
    } else if (!console_await(&outcome.is_done)) {
        outcome.is_abandoned = true;
        warren_future_cancel(future);
        while (!outcome.is_done)
            warren_process_step(process, NULL);
        complain("no longer waiting; it may still take effect");
    } else if (has_result && outcome.status == EXIT_DONE) {
        const warren_message *result = warren_future_result(future);
        console_print("", warren_message_data(result), warren_message_size(result));
    }
    warren_future_release(future);
    return outcome.status;
}

static enum exit_status publish(char *rest) {
    const char *topic = next_word(&rest);
    if (!*rest)
        return usage_error("pub TOPIC JSON");
    warren_message *body = body_of(rest);
    warren_error error = {0};
    return body ? await(warren_publish_future(publisher, topic, body, NULL, &error), false, &error)
                : EXIT_USAGE;
}

static enum exit_status call(char *rest) {
    const char *service = next_word(&rest);
    const char *operation = next_word(&rest);
    if (!*operation)
        return usage_error("call SERVICE OPERATION [JSON]");
    warren_message *body = body_of(rest);
    if (!body)
        return EXIT_USAGE;
    warren_error error = {0};
    warren_rpc_client *client = warren_rpc_client_open(process, service, &call_options, &error);
    const enum exit_status status =
        await(warren_call_future(client, operation, body, NULL, &error), true, &error);
    warren_rpc_client_close(client);
    return status;
}

/* ---- The session ---- */

static enum exit_status help(char *rest);

static enum exit_status quit(char *rest) {
    wants_to_quit = true;
    return EXIT_DONE;
}

static const struct verb {
    const char *name;
    enum exit_status (*run)(char *rest);
    const char *help;
} verbs[] = {
    {"sub", subscribe,
     " [PATTERN]...               Prints what matches. Alone, lists the patterns."},
    {"unsub", unsubscribe, " PATTERN...               Stops printing it."},
    {"pub", publish, " TOPIC JSON                 Publishes a message."},
    {"call", call, " SERVICE OPERATION [JSON]  Prints the result. Ctrl-C stops waiting."},
    {"help", help, "                           Prints this."},
    {"quit", quit, "                           Leaves, as do exit and Ctrl-D."},
    {"exit", quit},
    {0},
};

static enum exit_status help(char *rest) {
    for (const struct verb *verb = verbs; verb->help; verb++)
        console_print(verb->name, verb->help, strlen(verb->help));
    return EXIT_DONE;
}

static enum exit_status run_line(char *line) {
    if (strlen(line) > MAX_BODY_SIZE) {
        complain("the line is over the limit of %d bytes", MAX_BODY_SIZE);
        return EXIT_USAGE;
    }
    const char *name = next_word(&line);
    if (!*name || *name == '#')
        return EXIT_DONE;
    for (const struct verb *verb = verbs; verb->name; verb++)
        if (strcasecmp(name, verb->name) == 0)
            return verb->run(line);
    complain("unknown command \"%s\"; try help", name);
    return EXIT_USAGE;
}

/*
 * Lets a script see the messages that it published. This unsubscribes and waits for the queue to
 * empty. Then one more round trip on the subscriber's channel ensures that the last deliveries have
 * arrived.
 */
static void drain_subscriber(void) {
    const char *pattern = NULL;
    json_t *unused = NULL;
    json_object_foreach(patterns, pattern, unused)
        warren_unsubscribe(subscriber, pattern, NULL);
    warren_queue_stats stats = {0};
    while (warren_listener_get_stats(warren_subscriber_listener(subscriber), &stats, NULL) &&
           stats.messages)
        console_run_ready();
    warren_unsubscribe(subscriber, "#", NULL);
    console_run_ready();
}

/* After an error an interactive session continues, but a script stops. */
static enum exit_status run_session(void) {
    const bool is_script = !console_is_interactive();
    enum exit_status status = EXIT_DONE;
    if (!is_script)
        fputs("Commands: sub, unsub, pub, call, help, quit.\n", stderr);
    for (char *line = NULL; !wants_to_quit && !status && (line = console_read());) {
        const enum exit_status result = run_line(line);
        status = is_script ? result : EXIT_DONE;
    }
    if (status != EXIT_DONE)
        complain("stopped at line %" PRIu64, console_line_number());
    if (is_script)
        drain_subscriber();
    return status;
}

static enum exit_status run(const char *const *operands) {
    warren_error error = {0};
    warren_node *node = connection_open(&error);
    process = connection_process(node, "shell", NULL, &error);
    publisher = warren_publisher_open(process, NULL, NULL, &error);
    subscriber = warren_subscriber_open(process, NULL, print_delivery, NULL, &error);
    patterns = json_object();
    const enum exit_status status =
        !error.kind && console_open(process, &error) ? run_session() : report(&error);
    warren_node_close(node);
    json_decref(patterns);
    return console_close() || status != EXIT_DONE ? status : EXIT_USAGE;
}

const struct command shell_command = {
    .name = "shell",
    .operands = "",
    .summary = "Subscribes, publishes and calls from a prompt.",
    .notes =
        "Type help for its commands. From a pipe or a file, it stops at the first that fails.\n"
        "Example: printf 'sub a.*\\npub a.b 1\\n' | warren shell",
    .flags = (const struct flag[]){{"timeout", "DURATION", flag_duration, &call_options.timeout_ms,
                                    "How long a call waits. Default: 30s."},
                                   {0}},
    .run = run,
};
