/* Parses bodies and prints them again. Each input is a line "SIZE CONTENT_TYPE" and then that many
 * bytes. Each output is a line of JSON, or "!" and an error. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <warren/warren.h>

static void reprint(const char *body, size_t size, const char *type) {
    warren_error error;
    warren_message *message = warren_message_from_bytes(body, size, type);
    const json_t *value = warren_message_json(message, &error);
    if (value) {
        warren_message *printed = warren_message_from_json(json_deep_copy(value));
        puts(warren_message_data(printed));
        warren_message_release(printed);
    } else {
        printf("!%.*s\n", (int)strcspn(error.message, "\n"), error.message);
    }
    warren_message_release(message);
}

int main(void) {
    char line[WARREN_NAME_MAX];
    while (fgets(line, sizeof line, stdin)) {
        line[strcspn(line, "\n")] = '\0';
        char *type = NULL;
        const size_t size = strtoul(line, &type, 10);
        char *body = malloc(size + 1);
        if (body && fread(body, 1, size, stdin) == size)
            reprint(body, size, type + 1);
        free(body);
    }
    return 0;
}
