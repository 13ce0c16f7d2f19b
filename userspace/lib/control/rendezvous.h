/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * With no fabric file, the ranks learn each other's addresses from rank 0. The other ranks ask at
 * every address that MASTER_ADDR has, and rank 0 only answers. The job then runs on the first of
 * those addresses that every rank has reached. docs/protocol.md specifies the messages.
 */
#ifndef XG_RENDEZVOUS_H
#define XG_RENDEZVOUS_H

#include <poll.h>
#include <sys/param.h>

#include "launcher.h"
#include "lib/net/clock.h"
#include "lib/net/resolver.h"
#include "patience.h"
#include "placement.h"

#define GREETING_MAGIC 0x76726778 /* "xgrv" */
#define PAGE_RANKS 24
#define ABSENT_TEXT 160
#define ABORT_TIME (400 * MS) /* long enough for each rank to ask several times */

enum greeting_kind {
	GREETING_ASK,
	GREETING_WAIT,
	GREETING_PAGE,
	GREETING_QUIT,
	GREETING_REFUSE,
	GREETING_ABORT,
};

/* An endpoint as it is sent. */
struct listing {
	uint8_t address[16];
	uint16_t port; /* 0 in an unused listing */
	uint16_t ipv6;
};

/*
 * Questions are as long as answers, so that rank 0 can't be used to amplify traffic. Every wire
 * version must keep this header, and the meaning of GREETING_REFUSE and GREETING_ABORT, so that
 * rank 0 can tell a rank of another version why it is refused.
 */
struct greeting {
	uint32_t magic;
	uint8_t version;
	uint8_t kind;
	uint16_t rank;
	uint16_t size;
	uint16_t page;
	uint16_t mtu;
	uint16_t answered; /* the asker has had an answer from this address */
	uint64_t job;
	uint64_t token;
	union {
		struct listing asked_at;
		struct {
			struct listing reached[MOST_ADDRESSES];
			char absent[ABSENT_TEXT];
		} wait;
		struct listing listings[PAGE_RANKS];
		char text[PAGE_RANKS * sizeof(struct listing)];
	};
};

struct rendezvous {
	struct placement *placement;
	const struct xg_job_opts *opts;
	uint64_t job;
	bool one_host;
	/* Where rank 0 is. */
	const char *host;
	uint16_t port;
	bool numeric;
	struct addresses addresses;
	struct resolver *resolver;
	uint64_t resolve_at;
	/* The wait. */
	struct stopwatch waited;
	uint64_t check_at; /* when to ask the program next whether it was interrupted */
	bool reported;
};

/* Gives a placement that has a rank and a size its socket, addresses and MTU. */
int rendezvous_run(struct placement *placement, const struct launch *launch,
		   const struct xg_job_opts *opts);

/* Its two sides. */
int rendezvous_lead(struct rendezvous *rendezvous);
int rendezvous_follow(struct rendezvous *rendezvous);

/*
 * Brings rendezvous->addresses up to date, since a name may be published or corrected late. It
 * doesn't wait, and it returns true about once a second, when the addresses should be tried again.
 */
bool rendezvous_resolve(struct rendezvous *rendezvous);

/* Sets the thread's text if the name has no address yet. */
bool rendezvous_unresolved(const struct rendezvous *rendezvous);

/* Waits for a datagram, for a short time at most. Returns 0, or -EINTR if the program says so. */
int rendezvous_poll(struct rendezvous *rendezvous, struct pollfd *sockets, int count,
		    uint64_t longest);

/* How long it has lasted, without any time for which this process was paused. */
uint64_t rendezvous_waited(struct rendezvous *rendezvous);

/* Returns true once, when the wait has lasted long enough to be reported. */
bool rendezvous_report_due(struct rendezvous *rendezvous);

/* Returns a socket on this address, and sets its port to one that switches let pass. */
int rendezvous_bind(union endpoint *own, int rank);

/* As endpoint_route(), but returns an MTU that is safe beyond the first hop too. */
int rendezvous_route(const union endpoint *peer, union endpoint *source);

/* Doesn't wait. Returns whether the next datagram was a greeting, of any version. */
bool greeting_receive(int fd, struct greeting *greeting, union endpoint *from);
void greeting_send(int fd, const struct greeting *greeting, const union endpoint *to);

struct listing listing_of(const union endpoint *endpoint);
/* A link-local address gets the interface of `peer`. */
union endpoint listing_endpoint(const struct listing *listing, const union endpoint *peer);

#endif
