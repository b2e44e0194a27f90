/* A signature header, which no input without the key gets past a process that verifies. */
#include "core/headers.h"
#include "core/message.h"
#include "endpoints/security/interceptors.h"
#include "fuzz/target.h"

#include <warren/warren.h>

static warren_process *verifier(void) {
    static const warren_signing_key keys[] = {{"one", "a secret of thirty-two bytes, or more"},
                                              {0}};
    static warren_node *node;
    if (!node) {
        node = warren_node_open("mem://fuzz", NULL, NULL);
        require(warren_sign_with(warren_basic(node), keys, NULL, NULL));
    }
    return warren_basic(node);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *text = strndup((const char *)data, size);
    warren_message *message = warren_message_from_text("body");
    if (warren_message_set_header(message, HEADER_SIGNATURE, text)) {
        message_seal(message);
        const warren_envelope envelope = {WARREN_REQUEST, "bank", "pay"};
        warren_error refusal = {0};
        require(!intercept_inbound(verifier(), envelope, false, &message, &refusal));
        require(refusal.code == 401);
    }
    warren_message_release(message);
    free(text);
    return 0;
}
