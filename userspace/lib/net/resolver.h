/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Looks up a host's addresses in the background, since getaddrinfo() can't be interrupted. */
#ifndef XG_RESOLVER_H
#define XG_RESOLVER_H

#include "common/endpoint.h"

#define MOST_ADDRESSES 16

/* Those that aren't loopback come first, then IPv4 before IPv6, and then the lowest. */
struct addresses {
	int count;
	int failure; /* for gai_strerror(), if there are none */
	union endpoint at[MOST_ADDRESSES];
};

struct resolver;

/* Returns false if the host is a name, and not an address. An IPv6 address may be in brackets. */
bool resolve_numeric(const char *host, struct addresses *found);

/* Returns NULL if there is no memory for a thread. */
struct resolver *resolver_start(const char *name);

/* Returns false until the answer has come. */
bool resolver_result(const struct resolver *resolver, struct addresses *found);

/* Does not wait for the answer. The resolver may be NULL. */
void resolver_free(struct resolver *resolver);

#endif
