/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * With no fabric file, the ranks learn each other's addresses from rank 0, at MASTER_ADDR. The
 * others ask until they have them all, and rank 0 only answers. docs/protocol.md specifies it.
 */
#ifndef XG_RENDEZVOUS_H
#define XG_RENDEZVOUS_H

#include <sys/param.h>

#include "launcher.h"
#include "lib/api/job.h"

#define GREETING_MAGIC 0x76726778 /* "xgrv" */
#define PAGE_RANKS 24
#define ABORT_TIME (300 * MS) /* in which each rank asks several times */

enum greeting_kind {
	GREETING_ASK,
	GREETING_WAIT,
	GREETING_PAGE,
	GREETING_MOVE,
	GREETING_REFUSE,
	GREETING_ABORT,
};

struct listing {
	uint8_t address[16];
	uint16_t port;
	uint16_t reserved;
};

/* Questions are as long as answers, so that rank 0 can't be used to amplify traffic. */
struct greeting {
	uint32_t magic;
	uint8_t version;
	uint8_t kind;
	uint16_t rank;
	uint16_t size;
	uint16_t page;
	uint16_t mtu;
	uint16_t reserved;
	uint64_t job;
	uint64_t token;
	union {
		struct listing listings[PAGE_RANKS];
		char text[PAGE_RANKS * sizeof(struct listing)];
	};
};

struct rendezvous {
	struct placement *placement;
	union endpoint master;
	uint64_t job;
	bool listen_everywhere;
};

/* Gives a placement with a rank and a size its socket, addresses and MTU. */
int rendezvous_run(struct placement *placement, const struct launch *launch);

/* Its two sides. */
int rendezvous_lead(struct rendezvous *rendezvous);
int rendezvous_follow(struct rendezvous *rendezvous);

/* Gives the placement a new socket on this address, and any port that switches let pass. */
int rendezvous_bind(struct placement *placement, const union endpoint *address);

/* As endpoint_route(), but returns an MTU that is safe beyond the first hop too. */
int rendezvous_route(const union endpoint *peer, union endpoint *source);

/* Doesn't wait. Returns whether the next datagram was a greeting. */
bool greeting_receive(int fd, struct greeting *greeting, union endpoint *from);
void greeting_send(int fd, const struct greeting *greeting, const union endpoint *to);

struct listing listing_of(const union endpoint *endpoint);
/* The family and any scope are those of `like`. */
union endpoint listing_endpoint(const struct listing *listing, const union endpoint *like);

#endif
