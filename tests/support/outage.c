/* Taking a node's broker away and giving it back. Any thread. */
#include "support/outage.h"

enum { FIRST_PAUSE_MS = 10, LONGEST_PAUSE_MS = 100 };

warren_node *eager_node(const char *url, const warren_node_options *options) {
    warren_node_options eager = options ? *options : (warren_node_options){0};
    eager.reconnect_min_ms = FIRST_PAUSE_MS;
    eager.reconnect_max_ms = LONGEST_PAUSE_MS;
    return rig_node_at(url, &eager);
}

void outage_begin(struct proxy *proxy, warren_node *node) {
    proxy_refuse(proxy, true);
    proxy_cut(proxy);
    proxy_stall(proxy, PROXY_NEITHER);
    await_state(node, WARREN_NODE_DISCONNECTED);
}

void outage_finish(struct proxy *proxy, warren_node *node) {
    proxy_refuse(proxy, false);
    await_state(node, WARREN_NODE_CONNECTED);
}
