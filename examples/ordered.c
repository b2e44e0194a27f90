/* Publishes numbered entries out of order, one of them twice, and applies each once and in order.
 * A publisher with `.ordered` numbers its messages itself. */
#include <stdio.h>
#include <warren/warren.h>

static void apply(warren_delivery *entry, void *process) {
    static int count;
    puts(warren_message_data(warren_delivery_message(entry)));
    if (++count == 3)
        warren_process_stop(process);
}

static void post(warren_publisher *ledger, int number, const char *text, warren_error *error) {
    warren_message *entry = warren_message_from_text(text);
    warren_message_set_header_integer(entry, "seq", number);
    warren_publish(ledger, NULL, entry, NULL, error);
}

int main(void) {
    warren_error error = {0};
    warren_node *node = warren_node_open(NULL, NULL, &error);
    warren_process *process = warren_process_open(node, "bank", NULL, &error);
    const warren_subscriber_options in_order = {.state = process, .dispatch.ordered = true};
    warren_subscriber_open(process, "ledger", apply, &in_order, &error);

    warren_publisher *ledger = warren_publisher_open(process, "ledger", NULL, &error);
    post(ledger, 3, "close", &error);
    post(ledger, 1, "open", &error);
    post(ledger, 1, "open", &error);
    post(ledger, 2, "deposit", &error);
    warren_publisher_flush(ledger, &error);

    if (error.kind == WARREN_OK)
        warren_process_run(process, &error);
    else
        fprintf(stderr, "ordered: %s\n", error.message);
    warren_node_close(node);
    return error.kind != WARREN_OK;
}
