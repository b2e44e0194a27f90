/* Taking a node's broker away and giving it back. Whatever goes wrong fails the test. Any thread.
 */
#ifndef SUPPORT_OUTAGE_H
#define SUPPORT_OUTAGE_H

#include "support/proxy.h"
#include "support/rig.h"

#define await_state(node, state) assert_eventually(warren_node_get_state(node, NULL) == (state))

/* As rig_node_at, and quick to try again. */
warren_node *eager_node(const char *url, const warren_node_options *options);

/* Each returns once `node`, which connects through `proxy`, has noticed. */
void outage_begin(struct proxy *proxy, warren_node *node);
void outage_finish(struct proxy *proxy, warren_node *node);

#endif
