/* Sockets on 127.0.0.1 for the servers that tests play. Whatever goes wrong fails the test. */
#ifndef SUPPORT_LOOPBACK_H
#define SUPPORT_LOOPBACK_H

#include <netinet/in.h>

struct sockaddr_in loopback_address(uint16_t port);

/* A SOCK_STREAM or SOCK_DGRAM socket on a free port. Until it listens, connecting is refused. */
int loopback_bind(int type, uint16_t *port);

#endif
