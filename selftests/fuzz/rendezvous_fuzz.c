// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Datagrams that reach either side of a rendezvous. The linker puts mocks in place of the clock and
 * the socket calls, so nothing is sent. The input is a setup, and then a step for each datagram.
 */
#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/control/rendezvous.h"

#define JOB 7
#define TOKEN 1
#define TIMEOUT SECOND

/* NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming) */
#define MOCK(name) __wrap_##name

struct setup {
	uint8_t size;
	uint8_t follows : 1;
	uint8_t ipv6 : 1;
	uint8_t loopback : 1; /* MASTER_ADDR is */
};

/* With a zero for its damage, a step is a greeting of this job. */
struct step {
	uint8_t kind : 3;
	uint8_t join : 1; /* it is a JOIN, for the job's socket */
	uint8_t token : 2;
	uint8_t host : 2; /* 0 for loopback, 3 for one with no route */
	uint8_t rank;
	uint8_t page;
	uint8_t damage_at;
	uint8_t damage;
	uint8_t data; /* every byte of it, or 0 for a question with its address */
};

static struct {
	const struct step *next;
	const struct step *end;
	uint64_t now;
	int size;
	bool ipv6;
	uint16_t next_port;
} script;

static union endpoint host(uint8_t number)
{
	struct listing listing = { { number ? 10 : 127, 0, 0, number ?: 1 },
				   20000 + number,
				   script.ipv6 };

	if (script.ipv6 && !number)
		memcpy(listing.address, &in6addr_loopback, sizeof(in6addr_loopback));
	return listing_endpoint(&listing, &(union endpoint){});
}

uint64_t MOCK(clock_now)(void)
{
	return script.now;
}

int MOCK(endpoint_bind)(union endpoint *own, int rank)
{
	if (!endpoint_port(own))
		endpoint_set_port(own, script.next_port++);
	return open("/dev/null", O_RDONLY | O_CLOEXEC);
}

int MOCK(endpoint_route)(const union endpoint *peer, union endpoint *source)
{
	union endpoint unreachable = host(3);

	*source = host(!endpoint_is_loopback(peer));
	return endpoint_same_host(peer, &unreachable) ? error_set(-ENETUNREACH, "no route") : 1500;
}

/* The job's socket comes last. */
int MOCK(poll)(struct pollfd *sockets, nfds_t count, int milliseconds)
{
	assert(milliseconds >= 0);
	if (!count || script.next == script.end) {
		script.now += milliseconds * MS;
		return 0;
	}
	script.now += MS;
	for (nfds_t i = 0; i < count; i++)
		sockets[i].revents = i == (script.next->join ? count - 1 : 0) ? POLLIN : 0;
	return 1;
}

ssize_t MOCK(recv)(int fd, void *buffer, size_t bytes, int flags)
{
	*(struct xg_header *)buffer =
		(struct xg_header){ .bth.opcode = XG_OP_JOIN, .source = script.next++->rank };
	return (ssize_t)bytes;
}

ssize_t MOCK(recvfrom)(int fd, void *buffer, size_t bytes, int flags, void *from, socklen_t *size)
{
	const struct step *step = script.next;
	struct greeting *greeting = buffer;
	union endpoint asked_at;

	if (step == script.end)
		return -1;
	script.next++;
	*greeting = (struct greeting){
		.magic = GREETING_MAGIC,
		.version = XG_WIRE_VERSION,
		.kind = step->kind,
		.rank = step->rank,
		.size = script.size,
		.page = step->page,
		.mtu = 1500,
		.answered = true,
		.job = JOB,
		.token = TOKEN ^ step->token,
	};
	memset(greeting->text, step->data, sizeof(greeting->text));
	asked_at = host(step->host > 0);
	if (!step->data)
		greeting->asked_at = listing_of(&asked_at);
	((uint8_t *)greeting)[step->damage_at] ^= step->damage;
	*(union endpoint *)from = host(step->host);
	return (ssize_t)bytes;
}

ssize_t MOCK(sendto)(int fd, const void *buffer, size_t bytes, int flags, const void *to,
		     socklen_t size)
{
	const struct greeting *greeting = buffer;

	assert(bytes == sizeof(*greeting) && greeting->kind <= GREETING_ABORT);
	if (greeting->kind == GREETING_REFUSE || greeting->kind == GREETING_ABORT)
		assert(memchr(greeting->text, 0, sizeof(greeting->text)));
	if (greeting->kind == GREETING_PAGE)
		assert(greeting->job == JOB && greeting->mtu >= XG_MIN_MTU);
	return (ssize_t)bytes;
}
/* NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming) */

static void check_placement(const struct placement *placement)
{
	assert(placement->fd >= 0 && placement->config.mtu >= XG_MIN_MTU);
	for (int rank = 0; rank < script.size; rank++)
		assert(placement->addresses[rank].any.sa_family ==
		       placement->addresses[0].any.sa_family);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct placement placement = {
		.config = { .seed = TOKEN, .timeout = TIMEOUT, .join_limit = TIMEOUT }, .fd = -1
	};
	struct rendezvous rendezvous = { .placement = &placement,
					 .opts = &(struct xg_job_opts){},
					 .job = JOB,
					 .host = "master",
					 .port = 20000,
					 .numeric = true,
					 .addresses.count = 1 };
	const struct setup *setup = (const struct setup *)data;

	if (size < sizeof(*setup))
		return 0;
	script.next = (const struct step *)(setup + 1);
	script.end = script.next + (size - sizeof(*setup)) / sizeof(struct step);
	script.size = placement.config.size = 2 + setup->size % (2 * PAGE_RANKS + 1);
	script.ipv6 = setup->ipv6;
	script.next_port = XG_DEFAULT_UDP_PORT + 62; /* the first two are refused */
	placement.config.rank = setup->follows;
	placement.addresses = calloc(script.size, sizeof(*placement.addresses));
	assert(placement.addresses);
	rendezvous.addresses.at[0] = host(!setup->loopback);
	if (!(setup->follows ? rendezvous_follow : rendezvous_lead)(&rendezvous))
		check_placement(&placement);
	if (placement.fd >= 0)
		close(placement.fd);
	free(placement.addresses);
	return 0;
}
