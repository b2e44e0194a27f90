/* Decodes each body on standard input as a kinds.Everything, checks it, and encodes it again.
 *
 * A record is two letters, a size of four bytes and that many bytes. In the input, the letters are
 * the encodings to read and to write: B for binary, or J for JSON. In the output they are "ok", or
 * "no" before the JSON of an error. It works as a task with the smallest stack that a task can
 * have, so that deep input shows how much is needed. */
#include "kinds.warren.h"

#include <stdio.h>

enum { TIMEOUT_MS = 600000 };

/* AddressSanitizer makes each frame several times larger. */
#ifdef __SANITIZE_ADDRESS__
enum { SMALLEST_STACK = 256 << 10 };
#else
enum { SMALLEST_STACK = 64 << 10 };
#endif

static void put(const char *letters, warren_message *message) {
    const uint32_t size = (uint32_t)warren_message_size(message);
    fwrite(letters, 2, 1, stdout);
    fwrite(&size, sizeof size, 1, stdout);
    fwrite(warren_message_data(message), 1, size, stdout);
    fflush(stdout);
}

static void convert(warren_message *input, char encoding) {
    static warren_error error;
    const Kinds__Everything *value = kinds__everything__from_message(input, &error);
    warren_message *output = NULL;
    if (value)
        output = encoding == 'J' ? kinds__everything__to_json(value)
                                 : kinds__everything__to_message(value);
    const bool is_converted = warren_message_check(output, &error);
    if (!is_converted) {
        warren_message_release(output);
        output =
            warren_message_from_json(json_pack("{s:i, s:s, s:s}", "code", error.code, "message",
                                               error.message, "details", error.details));
    }
    put(is_converted ? "ok" : "no", output);
    warren_message_release(output);
    warren_message_release(input);
}

static warren_message *convert_all(void *state, warren_error *error) {
    char letters[2];
    uint32_t size = 0;
    while (fread(letters, sizeof letters, 1, stdin) && fread(&size, sizeof size, 1, stdin)) {
        char *body = malloc((size_t)size + 1);
        if (!body || fread(body, 1, size, stdin) != size)
            abort();
        convert(warren_message_from_bytes(
                    body, size, letters[0] == 'J' ? "application/json" : "application/x-protobuf"),
                letters[1]);
        free(body);
    }
    return NULL;
}

int main(void) {
    warren_error error = {0};
    warren_process *process = warren_process_open_standalone("convert", &error);
    const warren_task_options options = {.stack_size = SMALLEST_STACK};
    warren_process_start(process, &error);
    warren_future *done =
        warren_task_start(process, warren_task_new(convert_all, NULL, &options, &error), &error);
    if (!warren_future_wait(done, TIMEOUT_MS, &error))
        fprintf(stderr, "%s\n", error.message);
    warren_future_release(done);
    warren_process_close(process);
    return error.kind != WARREN_OK;
}
