/* How things are named at the broker. Each format takes the space, then the name if it has one. */
#ifndef EXCHANGE_NAMES_H
#define EXCHANGE_NAMES_H

#define NAME_OF_EVENTS "%s.events"
#define NAME_OF_CONTROL "%s.control"
#define NAME_OF_POINT "%s.xp.%s"
#define NAME_OF_SHARED_QUEUE "%s.q.%s"
#define NAME_OF_SERVICE_QUEUE "%s.rpc.%s" /* A process's own queue too, by its id. */

#define NAME_OF_DEAD_QUEUE "%s.dead.%s"
#define NAME_OF_RETRY_QUEUE "%s.retry.%u.%s" /* The delay, then the whole name of the queue. */
#define NAME_OF_LONG_RETRY_QUEUE "%s.retry.v2.%u.%s" /* The same, for a delay of over an hour. */
/* A digest, then a slot. Marks of the first release, which have no "v2", are ignored. */
#define NAME_OF_CRASH_MARK "%s.crash.v2.%s.%u"
#define NAME_OF_REPLAY_EXCHANGE "%s.replay.%s" /* A random part. */
#define NAME_OF_LOCK "%s.lock.%s" /* A digest of the name of the queue that it locks. */

/* The delay ladder: see docs/delays.md. */
#define DELAY_INFIX ".delay."
#define NAME_OF_DELAY_RUNG "%s.delay.%us" /* These two take the seconds. */
#define NAME_OF_HIGH_DELAY_RUNG "%s.delay.%us.high"
#define DELAY_EXCHANGE_INFIX ".delay.exchange."
#define NAME_OF_DELAY_TO_EXCHANGE "%s.delay.exchange.%s" /* These four take a whole name. */
#define NAME_OF_DELAY_ALTERNATE "%s.delay.alternate.%s"
#define NAME_OF_DELAY_FANOUT "%s.delay.fanout.%s"
#define NAME_OF_DELAY_TO_QUEUE "%s.delay.queue.%s"
#define NAME_OF_DELAY_TO_TEMPORARY "%s.delay.temporary"
#define NAME_OF_DELAY_DISCARD "%s.delay.discard.%u"
#define NAME_OF_DELAY_SPARE "%s.delay.spare"
#define NAME_OF_DELAY_NOWHERE "%s.delay.nowhere"
#define NAME_OF_DELAY_SWITCH "%s.delay.switch"
#define NAME_OF_DELAY_RUNNING "%s.delay.running"
#define NAME_OF_DELAY_RESTART "%s.delay.restart"
#define NAME_OF_DELAY_EXITS "%s.delay.exits"
#define NAME_OF_DELAY_NO_EXIT "%s.delay.no-exit"
#define NAME_OF_DELAY_UNDELIVERABLE "%s.delay.undeliverable"
#define NAME_OF_DELAY_LAST_IN_SPACE "%s.~delay%s"   /* The space and a suffix. */
#define NAME_OF_DELAY_LAST_IN_VHOST "%s~%s.delay%s" /* A prefix, usually empty, comes first. */
#define DELAY_RESTART_SUFFIX ".restart"

/* The queue that retains a route. It takes the point's whole name, then the route. */
#define NAME_OF_STREAM "%s:%s"

/* A random part follows each of these. */
#define NAME_OF_REPLY_QUEUES "%s.reply"
#define NAME_OF_PRIVATE_QUEUES "%s.private"
#define NAME_OF_CONTROL_QUEUES "%s.node"

#define DEFAULT_POINT "data"

#endif
