/* The service that the security tests call: "bank", with a worker and a caller on one node. */
#ifndef SECURITY_BANK_H
#define SECURITY_BANK_H

#include "support/rig.h"

#include <string.h>
#include <warren/security.h>

#define OLD_SECRET "an old secret of at least 32 bytes"
#define NEW_SECRET "a new secret, also of 32 bytes or more"

static const warren_signing_key old_key[] = {{"old", OLD_SECRET}, {0}};
static const warren_signing_key new_key[] = {{"new", NEW_SECRET}, {0}};

static warren_node *node;
static warren_process *worker, *caller;
static warren_rpc_client *client;
static warren_error error;
static struct tally served;

static inline void tell_actor(warren_request *request, void *state) {
    const char *actor = warren_conversation_actor(warren_request_conversation(request));
    tally_add(&served);
    warren_reply(request, warren_message_from_text(actor ? actor : "nobody"));
}

static inline void decline(warren_request *request, void *state) {
    warren_reply_failure(request, 402, "no_funds", NULL, "the account is empty");
}

/* Calls "who" of the service that the body names, and waits for it. */
static inline void relay(warren_request *request, void *process) {
    warren_rpc_client *next =
        rig_client(process, warren_message_data(warren_request_message(request)));
    warren_error failure;
    warren_message *result = warren_call(next, "who", NULL, NULL, &failure);
    warren_rpc_client_close(next);
    if (result)
        warren_reply(request, result);
    else
        warren_reply_error(request, &failure);
}

static const warren_operation bank_operations[] = {
    {.name = "who", .handler = tell_actor},   {.name = "refund", .handler = tell_actor},
    {.name = "rates", .handler = tell_actor}, {.name = "decline", .handler = decline},
    {.name = "relay", .handler = relay},      {0},
};

static inline void open_bank(int transport) {
    node = rig_node(transport, NULL);
    worker = rig_process(node, "worker");
    caller = rig_process(node, "caller");
    rig_server(worker, "bank", bank_operations, worker);
    client = rig_client(caller, "bank");
}

static inline void close_bank(void) {
    warren_node_close(node);
}

static inline void give_keys(warren_process *process, const warren_signing_key *keys) {
    assert_ok(warren_sign_with(process, keys, NULL, &error), &error);
}

/* A message from `actor` with `roles` as one string. Either may be NULL. */
static inline warren_message *from(const char *actor, const char *roles, const char *text) {
    warren_message *message = warren_message_from_text(text);
    if (actor)
        warren_message_set_header(message, "actor", actor);
    if (roles)
        warren_message_set_header(message, "roles", roles);
    return message;
}

/* The reply, or "" with `error` set. Borrowed until the next call. */
static inline const char *ask(const char *operation, warren_message *arguments) {
    static struct outcome outcome;
    error = (warren_error){0};
    warren_message *reply = warren_call(client, operation, arguments, NULL, &error);
    record_outcome(reply, NULL, &outcome);
    warren_message_release(reply);
    return outcome.body;
}

#define assert_answer(call, expected)                                                              \
    ck_assert_msg(strcmp(call, expected) == 0, "%s is not %s: %s", #call, expected, error.message)

#define assert_refused(call, expected_code, expected_name, words)                                  \
    do {                                                                                           \
        ck_assert_str_eq(call, "");                                                                \
        assert_error(&error, WARREN_FAILED, words);                                                \
        ck_assert_int_eq(error.code, expected_code);                                               \
        ck_assert_str_eq(error.name, expected_name);                                               \
    } while (0)

#endif
