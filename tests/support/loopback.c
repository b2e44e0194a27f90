/* Sockets on 127.0.0.1 for the servers that tests play. */
#include "support/loopback.h"

#include "support/harness.h"

struct sockaddr_in loopback_address(uint16_t port) {
    return (struct sockaddr_in){
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
}

int loopback_bind(int type, uint16_t *port) {
    const int descriptor = socket(AF_INET, type | SOCK_CLOEXEC, 0);
    struct sockaddr_in address = loopback_address(0);
    socklen_t size = sizeof address;
    ck_assert_int_ge(descriptor, 0);
    ck_assert_int_eq(bind(descriptor, (struct sockaddr *)&address, size), 0);
    ck_assert_int_eq(getsockname(descriptor, (struct sockaddr *)&address, &size), 0);
    *port = ntohs(address.sin_port);
    return descriptor;
}
