/* The names of the dialect "nameko" that a replay of dead letters needs too. */
#ifndef ENDPOINTS_DIALECTS_NAMEKO_H
#define ENDPOINTS_DIALECTS_NAMEKO_H

#define NAMEKO_EXCHANGE "nameko-rpc"

/* A request with no reply address kills a Nameko service, so one that wants no reply gives this
 * key, which nobody binds. */
#define NAMEKO_NO_REPLY "warren-no-reply"

#endif
