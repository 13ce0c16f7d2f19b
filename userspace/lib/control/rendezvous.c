// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/limits.h"
#include "rendezvous.h"

/* On these ports a switch drops all but its own jobs' frames, and RoCE NICs keep the first. */
#define FIRST_FABRIC_PORT (XG_DEFAULT_UDP_PORT - 1)
#define LAST_FABRIC_PORT (XG_DEFAULT_UDP_PORT + 63)
/* Ports that the kernel doesn't hand out by default. */
#define FIRST_SPARE_PORT 20000
#define SPARE_PORTS 10000

/* Every IPv6 path carries this much. So do tunnels, which may not report their own limit. */
#define SAFE_MTU 1280

#define RESOLVE_INTERVAL SECOND

_Static_assert(sizeof(struct greeting) == 512, "a greeting has no padding");

static bool is_fabric_port(int port)
{
	return port >= FIRST_FABRIC_PORT && port <= LAST_FABRIC_PORT;
}

int rendezvous_bind(union endpoint *own, int rank)
{
	int fd = -1;

	/* Each socket stays open while the next is bound, so that the port changes. */
	for (int tries = 0; tries < SPARE_PORTS; tries++) {
		int previous = fd;

		endpoint_set_port(own, 0);
		fd = endpoint_bind(own, rank);
		if (previous >= 0)
			close(previous);
		if (fd < 0 || !is_fabric_port(endpoint_port(own)))
			return fd;
	}
	close(fd);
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
	mtu = (int)min(mtu, local ? XG_MAX_FRAME : SAFE_MTU);
	return max(mtu - (endpoint_is_v6(peer) ? IPV6_EXTRA_BYTES : 0), XG_MIN_MTU);
}

bool greeting_receive(int fd, struct greeting *greeting, union endpoint *from)
{
	socklen_t size = sizeof(*from);

	return recvfrom(fd, greeting, sizeof(*greeting), MSG_DONTWAIT | MSG_TRUNC, &from->any,
			&size) == sizeof(*greeting) &&
	       greeting->magic == GREETING_MAGIC;
}

/* A greeting that can't be sent counts as lost. */
void greeting_send(int fd, const struct greeting *greeting, const union endpoint *to)
{
	sendto(fd, greeting, sizeof(*greeting), MSG_DONTWAIT, &to->any, sizeof(*to));
}

struct listing listing_of(const union endpoint *endpoint)
{
	struct listing listing = { .port = endpoint_port(endpoint),
				   .ipv6 = endpoint_is_v6(endpoint) };

	if (endpoint_is_v6(endpoint))
		memcpy(listing.address, &endpoint->v6.sin6_addr, sizeof(endpoint->v6.sin6_addr));
	else
		memcpy(listing.address, &endpoint->v4.sin_addr, sizeof(endpoint->v4.sin_addr));
	return listing;
}

union endpoint listing_endpoint(const struct listing *listing, const union endpoint *peer)
{
	union endpoint endpoint = { .v6.sin6_family = listing->ipv6 ? AF_INET6 : AF_INET };

	if (listing->ipv6)
		memcpy(&endpoint.v6.sin6_addr, listing->address, sizeof(endpoint.v6.sin6_addr));
	else
		memcpy(&endpoint.v4.sin_addr, listing->address, sizeof(endpoint.v4.sin_addr));
	if (listing->ipv6 && endpoint_is_v6(peer))
		endpoint.v6.sin6_scope_id = peer->v6.sin6_scope_id;
	endpoint_set_port(&endpoint, listing->port);
	return endpoint;
}

bool rendezvous_resolve(struct rendezvous *rendezvous)
{
	uint64_t now = clock_now();

	if (now < rendezvous->resolve_at)
		return false;
	if (!rendezvous->numeric) {
		rendezvous->resolver = rendezvous->resolver ?: resolver_start(rendezvous->host);
		if (!rendezvous->resolver)
			rendezvous->addresses.failure = EAI_MEMORY;
		else if (!resolver_result(rendezvous->resolver, &rendezvous->addresses))
			return false;
		resolver_free(rendezvous->resolver);
		rendezvous->resolver = NULL;
	}
	rendezvous->resolve_at = now + RESOLVE_INTERVAL;
	return true;
}

bool rendezvous_unresolved(const struct rendezvous *rendezvous)
{
	int failure = rendezvous->addresses.failure;

	if (rendezvous->addresses.count)
		return false;
	error_describe("cannot find the address of \"%s\": %s", rendezvous->host,
		       failure ? gai_strerror(failure) : "the name server has not answered");
	return true;
}

int rendezvous_poll(struct rendezvous *rendezvous, struct pollfd *sockets, int count,
		    uint64_t longest)
{
	const struct xg_job_opts *opts = rendezvous->opts;
	int milliseconds = (int)howmany(min(longest, INTERRUPT_INTERVAL), MS);
	bool signalled = poll(sockets, count, milliseconds) < 0;
	uint64_t now = clock_now();

	if (!opts->interrupted || rendezvous->check_at == NEVER ||
	    (!signalled && now < rendezvous->check_at))
		return 0;
	rendezvous->check_at = now + INTERRUPT_INTERVAL;
	if (!opts->interrupted(opts->context))
		return 0;
	rendezvous->check_at = NEVER;
	return error_set(-EINTR, "rank %d was interrupted while it joined",
			 rendezvous->placement->config.rank);
}

uint64_t rendezvous_waited(struct rendezvous *rendezvous)
{
	return stopwatch_advance(&rendezvous->waited, &unmeasured_path, clock_now());
}

bool rendezvous_report_due(struct rendezvous *rendezvous)
{
	if (rendezvous->reported || rendezvous_waited(rendezvous) < REPORT_WAIT_AFTER)
		return false;
	rendezvous->reported = true;
	return true;
}

static int read_master(struct rendezvous *rendezvous)
{
	const struct xg_job_opts *opts = rendezvous->opts;
	int port = FIRST_SPARE_PORT + (int)(rendezvous->job % SPARE_PORTS);
	const char *host = setting(opts->master_addr, "MASTER_ADDR");

	if (!host && !rendezvous->one_host)
		return error_set(
			-EINVAL,
			"a job of %d ranks needs rank 0's host in MASTER_ADDR, or a fabric file in XGATHER_FABRIC",
			rendezvous->placement->config.size);
	if (opts->master_port)
		port = opts->master_port;
	else if (read_count("MASTER_PORT", &port))
		return -EINVAL;
	if (!port || port > UINT16_MAX)
		return error_set(-EINVAL, "MASTER_PORT must be from 1 to %d", UINT16_MAX);
	rendezvous->host = host ?: "127.0.0.1";
	rendezvous->port = port + (is_fabric_port(port) ? FIRST_SPARE_PORT : 0);
	rendezvous->numeric = resolve_numeric(rendezvous->host, &rendezvous->addresses);
	rendezvous->addresses.failure = 0;
	/* Waiting for such a name to be published would be in vain. */
	if (!rendezvous->numeric && strpbrk(rendezvous->host, " \t\r\n:/,[]\"'$"))
		return error_set(-EINVAL, "MASTER_ADDR is \"%s\", not a host's name or address",
				 rendezvous->host);
	return 0;
}

int rendezvous_run(struct placement *placement, const struct launch *launch,
		   const struct xg_job_opts *opts)
{
	struct job_config *config = &placement->config;
	struct rendezvous rendezvous = { .placement = placement,
					 .opts = opts,
					 .job = launch->id,
					 .one_host = launch->one_host };
	int err = read_master(&rendezvous)
			  ?: (config->rank ? rendezvous_follow : rendezvous_lead)(&rendezvous);
	static bool announced;

	resolver_free(rendezvous.resolver);
	/* Every rank has come, so from here on one that is missing has died. */
	config->join_limit = config->timeout;
	if (!err && !config->rank && !__atomic_exchange_n(&announced, true, __ATOMIC_RELAXED))
		fprintf(stderr,
			"xgather: running %d ranks unaccelerated; to use xgather switches, set XGATHER_FABRIC\n",
			launch->size);
	return err;
}
