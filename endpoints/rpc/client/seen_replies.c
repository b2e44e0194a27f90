/* The ids of the replies that a call or a query has counted. The I/O thread owns them. */
#include "endpoints/rpc/client/seen_replies.h"

bool seen_replies_add(struct seen_replies *seen, const warren_message *reply, const char *header) {
    const char *id = warren_message_header(reply, header);
    if (!id)
        return true;
    if (json_object_get(seen->ids, id))
        return false;
    if (!seen->ids)
        seen->ids = json_object();
    json_object_set_new_nocheck(seen->ids, id, json_true());
    return true;
}

void seen_replies_free(struct seen_replies *seen) {
    json_decref(seen->ids);
}
