/* Runs the checks of warren_diagnose on a node of their own, on the calling thread. */
#include "endpoints/doctor/diagnosis.h"

#include "core/container.h"
#include "core/error.h"

enum { DEFAULT_WAIT_MS = 1000 };

/* The broker stops reading a connection that publishes during an alarm. So the checks that need not
 * publish come before "alarms", and those that make queues, which would then linger, after it. */
static const struct check {
    const char *name;
    void (*run)(struct diagnosis *diagnosis);
    bool needs_rabbitmq; /* It relies on how RabbitMQ refuses things. */
} checks[] = {
    {"version", check_version},
    {"tls", check_tls},
    {"channels", check_channels},
    {"queue-type", check_queue_type, true},
    {"alarms", check_alarms},
    {"permissions", check_permissions, true},
    {"clock", check_clock},
    {"interceptors", check_interceptors},
    {"policies", check_policies, true},
    {"limits", check_limits, true},
    {"message-size", check_message_size},
};

void diagnosis_report(const struct diagnosis *diagnosis, warren_finding_level level,
                      const char *command, const char *format, ...) {
    char text[FINDING_SIZE];
    va_list arguments;
    va_start(arguments, format);
    text_vformat(text, sizeof text, format, arguments);
    va_end(arguments);
    diagnosis->callback(&(warren_finding){diagnosis->check, level, text, command},
                        diagnosis->state);
}

void diagnosis_report_unknown(const struct diagnosis *diagnosis, const warren_error *error) {
    diagnosis_report(diagnosis, WARREN_FINDING_UNKNOWN, NULL, "could not be checked: %s",
                     error->message);
}

void diagnosis_quote(char quoted[QUOTED_SIZE], const char *text) {
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./@";
    static const char quote[] = "'\\''";
    if (*text && !text[strspn(text, plain)]) {
        text_format(quoted, QUOTED_SIZE, "%s", text);
        return;
    }
    char *end = stpcpy(quoted, "'");
    for (; *text && end + sizeof quote + 1 < quoted + QUOTED_SIZE; text++)
        end = *text == '\'' ? stpcpy(end, quote) : mempcpy(end, text, 1);
    memcpy(end, "'", sizeof "'");
}

void diagnosis_ctl(const struct diagnosis *diagnosis, char command[FINDING_SIZE],
                   const char *action, const char *rest) {
    char vhost[QUOTED_SIZE];
    diagnosis_quote(vhost, diagnosis->connection.address->vhost);
    text_format(command, FINDING_SIZE, "rabbitmqctl %s -p %s%s%s", action, vhost, *rest ? " " : "",
                rest);
}

bool diagnosis_declare(struct diagnosis *diagnosis, const char *queue, const char *dead_letters,
                       int ttl_ms, warren_error *error) {
    struct command declare = {
        .kind = COMMAND_DECLARE_QUEUE,
        .exclusive = true,
        .arguments =
            json_pack("{s:s, s:s, s:o*}", "x-dead-letter-exchange", "", "x-dead-letter-routing-key",
                      dead_letters, "x-message-ttl", ttl_ms < 0 ? NULL : json_integer(ttl_ms)),
    };
    text_format(declare.queue, sizeof declare.queue, "%s", queue);
    const bool is_declared = (declare.arguments || error_no_memory(error)) &&
                             probe_command(&diagnosis->probe, &declare, NULL, error);
    json_decref(declare.arguments);
    if (!is_declared && strstr(error->message, "queue limit"))
        diagnosis->queue_limit = *error;
    return is_declared;
}

static void run_check(struct diagnosis *diagnosis, const struct check *check) {
    diagnosis->check = check->name;
    if (!check->needs_rabbitmq || diagnosis->connection.version.major)
        check->run(diagnosis);
    else if (diagnosis->connection.address->scheme != SCHEME_MEMORY)
        diagnosis_report(diagnosis, WARREN_FINDING_UNKNOWN, NULL,
                         "can be checked only on RabbitMQ");
}

/* A blocked connection is a finding, and so is a link too slow for the last check's large body. */
static bool run_checks(struct diagnosis *diagnosis, warren_error *error) {
    const struct probe_channel *probe = &diagnosis->probe;
    bool had_failed = false;
    for (size_t i = 0; i < LENGTH_OF(checks); i++) {
        had_failed = probe_has_failed(probe);
        run_check(diagnosis, &checks[i]);
    }
    return !probe_has_failed(probe) || probe->is_blocked ||
           (!had_failed && probe->failure.kind == WARREN_TIMEOUT) ||
           error_copy(error, &probe->failure);
}

static void explain_refusal(struct diagnosis *diagnosis, const char *url,
                            warren_node_options *options, const warren_error *refusal) {
    options->get_token = NULL; /* Only the space and the vhost are wanted. */
    struct settings settings = {0};
    if (refusal->kind == WARREN_DENIED &&
        strstr(refusal->message, "NOT_ALLOWED - access to vhost") &&
        settings_read(&settings, url, options, NULL)) {
        diagnosis->settings = &settings;
        /* The error is that of the last address. */
        diagnosis->connection.address = &settings.addresses[settings.connection.address_count - 1];
        diagnosis->check = "permissions";
        check_refused_vhost(diagnosis, refusal);
        diagnosis->settings = NULL;
    }
    settings_free(&settings);
}

/* The findings say all that the log would. */
static void ignore_record(const warren_log_record *record, void *state) {
}

bool warren_diagnose(const char *url, warren_finding_callback *callback,
                     const warren_diagnose_options *options, warren_error *error) {
    static const warren_diagnose_options defaults;
    options = options ? options : &defaults;
    if (!callback)
        return error_set(error, WARREN_INVALID, "the callback is NULL");
    if (!options_known(options, error))
        return false;
    warren_node_options node_options = options->node ? *options->node : (warren_node_options){0};
    node_options.log = ignore_record;
    node_options.on_state = NULL;
    node_options.start_offline = node_options.separate_publishing = false;
    struct diagnosis diagnosis = {
        .callback = callback,
        .state = options->state,
        .wait_ms = options->wait_ms ? options->wait_ms : DEFAULT_WAIT_MS,
    };
    warren_error refusal = {0};
    warren_node *node = warren_node_open(url, &node_options, &refusal);
    if (!node) {
        explain_refusal(&diagnosis, url, &node_options, &refusal);
        return error_copy(error, &refusal);
    }
    diagnosis.settings = &node->settings;
    diagnosis.connection = probe_channel_open(&diagnosis.probe, node);
    text_format(diagnosis.unique, sizeof diagnosis.unique, "doctor-%s", node->id);
    const bool is_complete = run_checks(&diagnosis, error);
    if (probe_has_failed(&diagnosis.probe))
        node->settings.close_timeout_ms = 1; /* The broker would not answer a close either. */
    warren_node_close(node);
    return is_complete;
}
