/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* An IPv4 or IPv6 address with a UDP port. */
#ifndef XG_ENDPOINT_H
#define XG_ENDPOINT_H

#include <netinet/in.h>
#include <stdbool.h>

union endpoint {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

struct address_text {
	char text[INET6_ADDRSTRLEN];
};

static inline bool endpoint_is_v6(const union endpoint *endpoint)
{
	return endpoint->any.sa_family == AF_INET6;
}

/* Both families keep the port in the same place. */
static inline uint16_t endpoint_port(const union endpoint *endpoint)
{
	return ntohs(endpoint->v4.sin_port);
}

static inline void endpoint_set_port(union endpoint *endpoint, uint16_t port)
{
	endpoint->v4.sin_port = htons(port);
}

/* The two must be of one family. */
static inline bool endpoint_same_host(const union endpoint *a, const union endpoint *b)
{
	return endpoint_is_v6(a) ? IN6_ARE_ADDR_EQUAL(&a->v6.sin6_addr, &b->v6.sin6_addr)
				 : a->v4.sin_addr.s_addr == b->v4.sin_addr.s_addr;
}

static inline bool endpoint_same_address(const union endpoint *a, const union endpoint *b)
{
	return a->any.sa_family == b->any.sa_family && endpoint_same_host(a, b);
}

/* Whether it is an address of this host. */
bool endpoint_is_local(const union endpoint *endpoint);
bool endpoint_is_loopback(const union endpoint *endpoint);
struct address_text endpoint_address(const union endpoint *endpoint);

/* These return a negative errno, with the thread's text set. */

/* Returns a UDP socket. A port of 0 becomes the one that the kernel chose. */
int endpoint_bind(union endpoint *own, int rank);

/* Returns the MTU of the route to a peer. Source gets this host's end of it, with port 0. */
int endpoint_route(const union endpoint *peer, union endpoint *source);

#endif
