/* The service that the streaming tests call: "tap", whose operation "count" sends 1, 2, 3... */
#ifndef CALLS_TAP_H
#define CALLS_TAP_H

#include "support/rig.h"

#include <warren/answers.h>
#include <warren/parts.h>

static warren_error error;
static warren_error refusal; /* Of the part that stopped the latest handler. */
static struct tally began, sent, stopped;

static void count(warren_request *request, void *state) {
    const int64_t last = warren_param_integer(request, "to");
    tally_add(&began);
    for (int64_t number = 1; number <= last; number++) {
        warren_error failure;
        if (!warren_reply_part(request, warren_message_from_json(json_integer(number)),
                               2 * PATIENCE_MS, &failure)) {
            if (!state)
                refusal = failure;
            tally_add(&stopped);
            warren_reply_error(request, &failure);
            return;
        }
        tally_add(&sent);
    }
    warren_reply(request, NULL);
}

/* `own` may be NULL. "block" is the one stream that is no task. A `spare` leaves `refusal` alone.
 */
static inline warren_rpc_server *open_tap(warren_process *process, warren_request_handler *own,
                                          bool is_spare) {
    const warren_operation operations[] = {
        {"count", "to:integer", count, .streams = true, .as_task = true},
        {"block", "to:integer", count, .streams = true},
        {"own", .handler = own ? own : count, .streams = true, .as_task = true},
        {"plain", .handler = own ? own : count},
        {0},
    };
    return rig_server(process, "tap", operations, is_spare ? process : NULL);
}

static inline warren_answers *start_stream(warren_rpc_client *client, const char *operation,
                                           int last, warren_call_stream_options options) {
    warren_answers *answers = warren_call_stream(
        client, operation, warren_message_from_json(json_pack("{s:i}", "to", last)), &options,
        &error);
    assert_ok(answers, &error);
    return answers;
}

static inline json_int_t number_in(warren_message *part) {
    return json_integer_value(warren_message_json(part, NULL));
}

/* Reads the parts from `first` on, until `last` or the end. Returns the last that it read. */
static inline int read_parts(warren_answers *answers, int first, int last) {
    int number = first - 1;
    for (warren_message *part = NULL;
         number < last && (part = warren_answers_next(answers, &error));) {
        ck_assert_int_eq(number_in(part), ++number);
        warren_message_release(part);
    }
    return number;
}

/* The same to the end, whose outcome it leaves in `error`. Takes `answers`. */
static inline int read_to_end(warren_answers *answers, int first) {
    const int last = read_parts(answers, first, INT32_MAX);
    warren_answers_close(answers);
    return last;
}

#endif
