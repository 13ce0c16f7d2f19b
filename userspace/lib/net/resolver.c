// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <netdb.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "resolver.h"

struct resolver {
	atomic_int owners; /* the caller and the thread; whichever lets go last frees it */
	char name[NI_MAXHOST];
	struct addresses found;
};

static int compare_addresses(const void *first, const void *second)
{
	const union endpoint *a = first, *b = second;

	return endpoint_is_loopback(a) - endpoint_is_loopback(b)
		       ?: endpoint_is_v6(a) - endpoint_is_v6(b)
			  ?: memcmp(&a->v6, &b->v6, sizeof(a->v6));
}

static void add_address(struct addresses *found, union endpoint address)
{
	for (int i = 0; i < found->count; i++)
		if (!compare_addresses(&found->at[i], &address))
			return;
	if (found->count < MOST_ADDRESSES)
		found->at[found->count++] = address;
}

/* A connection to 0.0.0.0 or :: goes to this host, and one to ::ffff:a.b.c.d uses IPv4. */
static void add_destination(struct addresses *found, const union endpoint *given)
{
	union endpoint v4 = { .v6 = { .sin6_family = AF_INET } };
	bool v6 = endpoint_is_v6(given);

	if (v6 ? IN6_IS_ADDR_UNSPECIFIED(&given->v6.sin6_addr) : !given->v4.sin_addr.s_addr) {
		v4.v4.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
		add_address(found, v4);
		if (v6)
			add_address(found,
				    (union endpoint){ .v6 = { .sin6_family = AF_INET6,
							      .sin6_addr = in6addr_loopback } });
	} else if (v6 && IN6_IS_ADDR_V4MAPPED(&given->v6.sin6_addr)) {
		v4.v4.sin_addr.s_addr = given->v6.sin6_addr.s6_addr32[3];
		add_address(found, v4);
	} else {
		add_address(found, *given);
	}
}

static void resolve(const char *host, int flags, struct addresses *found)
{
	struct addrinfo hints = { .ai_flags = flags, .ai_socktype = SOCK_DGRAM }, *list;

	*found = (struct addresses){ .failure = getaddrinfo(host, NULL, &hints, &list) };
	if (found->failure)
		return;
	for (const struct addrinfo *at = list; at; at = at->ai_next) {
		union endpoint address = { .v6 = {} };

		memcpy(&address, at->ai_addr, at->ai_addrlen);
		add_destination(found, &address);
	}
	freeaddrinfo(list);
	qsort(found->at, found->count, sizeof(*found->at), compare_addresses);
}

bool resolve_numeric(const char *host, struct addresses *found)
{
	int length = (int)strlen(host), brackets = *host == '[' && host[length - 1] == ']';
	char bare[NI_MAXHOST];

	snprintf(bare, sizeof(bare), "%.*s", length - 2 * brackets, host + brackets);
	resolve(bare, AI_NUMERICHOST, found);
	return found->count;
}

static void *look_up(void *argument)
{
	struct resolver *resolver = argument;

	resolve(resolver->name, 0, &resolver->found);
	resolver_free(resolver);
	return NULL;
}

struct resolver *resolver_start(const char *name)
{
	struct resolver *resolver = malloc(sizeof(*resolver));
	sigset_t all, previous;
	pthread_t thread;
	int err;

	if (!resolver)
		return NULL;
	atomic_init(&resolver->owners, 2);
	snprintf(resolver->name, sizeof(resolver->name), "%s", name);
	/* Signals must reach the application's threads. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &previous);
	err = pthread_create(&thread, NULL, look_up, resolver);
	pthread_sigmask(SIG_SETMASK, &previous, NULL);
	if (err) {
		free(resolver);
		return NULL;
	}
	pthread_detach(thread);
	return resolver;
}

bool resolver_result(const struct resolver *resolver, struct addresses *found)
{
	if (atomic_load(&resolver->owners) > 1)
		return false;
	*found = resolver->found;
	return true;
}

void resolver_free(struct resolver *resolver)
{
	if (resolver && atomic_fetch_sub(&resolver->owners, 1) == 1)
		free(resolver);
}
