/* The check of a traceparent, against the W3C grammar as regular expressions. */
#include "fuzz/target.h"

#include <regex.h>
#include <warren/conversation.h>

static regex_t shape;
static regex_t forbidden;

__attribute__((constructor)) static void compile(void) {
    require(regcomp(&shape, "^[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}($|-)",
                    REG_EXTENDED | REG_NOSUB) == 0);
    require(regcomp(&forbidden, "^(ff|00.{54}|..-0{32}|.{36}0{16})", REG_EXTENDED | REG_NOSUB) ==
            0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *text = strndup((const char *)data, size);
    const bool valid =
        regexec(&shape, text, 0, NULL, 0) == 0 && regexec(&forbidden, text, 0, NULL, 0) != 0;
    warren_conversation *conversation =
        warren_conversation_new(&(warren_conversation_options){.traceparent = text}, NULL);
    require((conversation != NULL) == valid);
    warren_conversation_release(conversation);
    free(text);
    return 0;
}
