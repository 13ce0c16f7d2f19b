// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "rendezvous.h"

/* A switch drops what isn't its jobs' on their ports, and RoCE NICs keep the first of these. */
#define FIRST_FABRIC_PORT (XG_DEFAULT_UDP_PORT - 1)
#define LAST_FABRIC_PORT (XG_DEFAULT_UDP_PORT + 63)
/* Ports that the kernel doesn't hand out by default. */
#define FIRST_SPARE_PORT 20000
#define SPARE_PORTS 10000

/* What every IPv6 path carries. Tunnels leave room for it too, and need not report their limit. */
#define SAFE_MTU 1280
#define IPV6_EXTRA_BYTES 20

_Static_assert(sizeof(struct greeting) == 512, "a greeting has no padding");

static bool is_fabric_port(int port)
{
	return port >= FIRST_FABRIC_PORT && port <= LAST_FABRIC_PORT;
}

int rendezvous_bind(struct placement *placement, const union endpoint *address)
{
	union endpoint *own = &placement->addresses[placement->engine.rank];

	/* Each socket stays open while the next is bound, so that the port changes. */
	for (int tries = 0; tries < SPARE_PORTS; tries++) {
		int previous = placement->fd;

		*own = *address;
		endpoint_set_port(own, 0);
		placement->fd = endpoint_bind(own, placement->engine.rank);
		if (previous >= 0)
			close(previous);
		if (placement->fd < 0 || !is_fabric_port(endpoint_port(own)))
			return placement->fd < 0 ? placement->fd : 0;
	}
	return error_set(-EADDRINUSE, "the only free UDP ports are %d to %d, which switches use",
			 FIRST_FABRIC_PORT, LAST_FABRIC_PORT);
}

int rendezvous_route(const union endpoint *peer, union endpoint *source)
{
	int mtu = endpoint_route(peer, source);
	bool local;

	if (mtu < 0)
		return mtu;
	local = endpoint_is_loopback(peer) || endpoint_same_host(peer, source);
	mtu = MIN(mtu, local ? XG_MAX_PACKET : SAFE_MTU);
	return MAX(mtu - (endpoint_is_v6(peer) ? IPV6_EXTRA_BYTES : 0), XG_MIN_MTU);
}

bool greeting_receive(int fd, struct greeting *greeting, union endpoint *from)
{
	socklen_t size = sizeof(*from);

	return recvfrom(fd, greeting, sizeof(*greeting), MSG_DONTWAIT | MSG_TRUNC, &from->any,
			&size) == sizeof(*greeting) &&
	       greeting->magic == GREETING_MAGIC && greeting->version == XG_WIRE_VERSION;
}

/* One that can't be sent counts as lost. */
void greeting_send(int fd, const struct greeting *greeting, const union endpoint *to)
{
	sendto(fd, greeting, sizeof(*greeting), MSG_DONTWAIT, &to->any, sizeof(*to));
}

struct listing listing_of(const union endpoint *endpoint)
{
	struct listing listing = { .port = endpoint_port(endpoint) };

	if (endpoint_is_v6(endpoint))
		memcpy(listing.address, &endpoint->v6.sin6_addr, sizeof(endpoint->v6.sin6_addr));
	else
		memcpy(listing.address, &endpoint->v4.sin_addr, sizeof(endpoint->v4.sin_addr));
	return listing;
}

union endpoint listing_endpoint(const struct listing *listing, const union endpoint *like)
{
	union endpoint endpoint = *like;

	if (endpoint_is_v6(like))
		memcpy(&endpoint.v6.sin6_addr, listing->address, sizeof(endpoint.v6.sin6_addr));
	else
		memcpy(&endpoint.v4.sin_addr, listing->address, sizeof(endpoint.v4.sin_addr));
	endpoint_set_port(&endpoint, listing->port);
	return endpoint;
}

/* Debian gives a host's own name a loopback address, which isn't what other hosts mean by it. */
static bool hides_an_address(const char *host, const union endpoint *found)
{
	return endpoint_is_loopback(found) && !strchr(host, ':') &&
	       host[strspn(host, "0123456789.")] && !strcasestr(host, "localhost");
}

static int find_master(struct rendezvous *rendezvous, const struct launch *launch)
{
	const char *host = setting(NULL, "MASTER_ADDR") ?: launch->one_host ? "127.0.0.1" : NULL;
	int port = FIRST_SPARE_PORT + (int)(launch->id % SPARE_PORTS);

	if (!host)
		return error_set(
			-EINVAL,
			"a job of %d ranks needs rank 0's host in MASTER_ADDR, or a fabric file in XGATHER_FABRIC",
			launch->size);
	if (read_count("MASTER_PORT", &port))
		return -EINVAL;
	if (!port || port > UINT16_MAX)
		return error_set(-EINVAL, "MASTER_PORT must be from 1 to %d", UINT16_MAX);
	if (endpoint_resolve(host, &rendezvous->master))
		return -EINVAL;
	endpoint_set_port(&rendezvous->master,
			  port + (is_fabric_port(port) ? FIRST_SPARE_PORT : 0));
	rendezvous->listen_everywhere =
		!launch->one_host && hides_an_address(host, &rendezvous->master);
	return 0;
}

int rendezvous_run(struct placement *placement, const struct launch *launch)
{
	struct rendezvous rendezvous = { .placement = placement, .job = launch->id };
	int err = find_master(&rendezvous, launch);
	static bool announced;

	if (err || placement->engine.rank)
		return err ?: rendezvous_follow(&rendezvous);
	err = rendezvous_lead(&rendezvous);
	if (!err && !__atomic_exchange_n(&announced, true, __ATOMIC_RELAXED))
		fprintf(stderr,
			"xgather: running %d ranks unaccelerated; to use xgather switches, set XGATHER_FABRIC\n",
			launch->size);
	return err;
}
