/* How things are named at the broker. Each format takes the space, then the name if it has one. */
#ifndef EXCHANGE_NAMES_H
#define EXCHANGE_NAMES_H

#define NAME_OF_SERVICE_QUEUE "%s.rpc.%s" /* A process's own queue too, by its id. */
#define NAME_OF_REPLY_QUEUES "%s.reply"   /* A random part follows. */

#endif
