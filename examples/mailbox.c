/* Two processes, each on a thread of its own, answer a mailbox's requests in turn. No broker. */
#include <stdio.h>
#include <warren/warren.h>

static void greet(warren_message *city, warren_future *reply, void *process) {
    printf("%s greets %s\n", warren_process_name(process), (const char *)warren_message_data(city));
    warren_future_resolve(reply, city);
}

static warren_process *start_receiver(const char *name, warren_mailbox *mailbox,
                                      warren_error *error) {
    warren_process *process = warren_process_open_standalone(name, error);
    warren_receiver_open(process, mailbox, "greet", greet,
                         &(warren_receiver_options){.state = process}, error);
    warren_process_start(process, error);
    return process;
}

int main(void) {
    warren_error error = {0};
    warren_mailbox *mailbox = warren_mailbox_new(NULL, &error);
    warren_process *ada = start_receiver("ada", mailbox, &error);
    warren_process *bob = start_receiver("bob", mailbox, &error);

    const char *const cities[] = {"Oslo", "Lima", "Rome"};
    for (int i = 0; i < 3; i++) {
        warren_future *answer =
            warren_mailbox_request(mailbox, "greet", warren_message_from_text(cities[i]), &error);
        warren_future_wait(answer, 20000, &error);
        warren_future_release(answer);
    }

    if (error.kind != WARREN_OK)
        fprintf(stderr, "mailbox: %s\n", error.message);
    warren_process_close(ada);
    warren_process_close(bob);
    warren_mailbox_release(mailbox);
    return error.kind != WARREN_OK;
}
