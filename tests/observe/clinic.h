/* The service that these tests observe, and ways into a node's report. */
#ifndef OBSERVE_CLINIC_H
#define OBSERVE_CLINIC_H

#include "support/rig.h"

#include <string.h>

static warren_error error;
static struct tally entered;  /* Handlers of "wait". */
static struct tally released; /* Lets them go. */

static void serve_echo(warren_request *request, void *state) {
    warren_reply(request, warren_message_ref(warren_request_message(request)));
}

static void serve_failure(warren_request *request, void *state) {
    warren_reply_failure(request, 409, "taken", NULL, "the bed is taken");
}

static void serve_wait(warren_request *request, void *state) {
    tally_add(&entered);
    tally_await(&released, 1);
    warren_reply(request, NULL);
}

static const warren_operation clinic[] = {
    {.name = "echo", .handler = serve_echo, .description = "Says it back."},
    {.name = "fail", .params = "bed?:integer name?:string", .handler = serve_failure},
    {.name = "wait", .params = "", .handler = serve_wait},
    {0},
};

/* Whether it succeeded. */
static inline bool try_call(warren_rpc_client *client, const char *operation) {
    warren_message *result = warren_call(client, operation, NULL, NULL, NULL);
    warren_message_release(result);
    return result != NULL;
}

static inline warren_process *impatient_process(warren_node *node, const char *name) {
    warren_process *process =
        warren_process_open(node, name, &(warren_process_options){.stuck_after_ms = 20}, &error);
    assert_ok(warren_process_start(process, &error), &error);
    return process;
}

static inline warren_report *report_of(warren_node *node) {
    warren_report *report = warren_node_report(node, &error);
    assert_ok(report, &error);
    return report;
}

/* Zeros for whatever the report does not have. */
struct found {
    warren_counts counts;
    uint64_t in_flight;
    int operations;
};

static inline struct found look_up(warren_node *node, warren_endpoint_role role, const char *name,
                                   const char *operation) {
    warren_report *report = report_of(node);
    struct found found = {0};
    for (const warren_endpoint_metrics *each = report->endpoints; each; each = each->next) {
        if (each->role != role || strcmp(each->name, name) != 0)
            continue;
        found.in_flight = each->in_flight;
        for (const warren_operation_metrics *one = each->operations; one; one = one->next) {
            found.operations++;
            if (strcmp(one->name, operation) == 0)
                found.counts = one->counts;
        }
    }
    warren_report_free(report);
    return found;
}

#endif
