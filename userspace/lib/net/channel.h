/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A channel is one of a rank's ends of a job's traffic: who the peers are, what time it is, and
 * where frames go. It talks only to the channels of the same number. It has no socket or clock of
 * its own, so a simulation can drive everything above it.
 */
#ifndef XG_CHANNEL_H
#define XG_CHANNEL_H

#include "common/endpoint.h"
#include "common/error.h"
#include "ranks.h"
#include "timers.h"
#include "xg_wire.h"
#include "xgather.h"

#define EVEN_SHARE UINT64_MAX /* of all the tables, as the size of a host's cache */

/* What the fabric file says about speed. */
struct fabric_facts {
	uint64_t rate;	       /* of a host's link in bits a second, or 0 if it is unknown */
	uint32_t switch_cores; /* 0 if no switch caches or merges */
	uint32_t switch_lines; /* of the largest cache */
};

/* What the options, the launcher and the fabric file say. It is fixed once the job has formed. */
struct job_config {
	int rank;
	int size;
	uint16_t pkey;
	uint32_t mtu;
	uint64_t fabric_digest; /* of the job's ranks and addresses */
	uint64_t seed;		/* random: this rank's token, and at rank 0 the nonce */
	uint64_t timeout;
	uint64_t wait_limit;
	uint64_t join_limit;
	uint64_t first_round;	/* 0, except in tests of the counter's wrapping */
	uint32_t buffer_frames; /* that the socket can hold */
	bool per_row;
	int channels;
	double cores; /* of the rank that has the fewest to itself, which may be a part of one */
	uint64_t host_cache_bytes;
	struct fabric_facts fabric;
	struct rank_set same_host;   /* ranks that frames reach without a switch, this one too */
	struct rank_set same_switch; /* ranks that are cabled to this one's switch, likewise */
	const union endpoint *addresses; /* of the first channel, by rank */
};

/* That a full frame takes at the rate of the fabric file, or 0 if it gives none. */
static inline uint64_t nominal_frame_time(const struct job_config *config)
{
	return config->fabric.rate ? 8 * SECOND * config->mtu / config->fabric.rate : 0;
}

/* Or this rank, if the job has only one host. */
static inline int rank_on_next_host(const struct job_config *config)
{
	int rank = config->rank;

	do
		rank = (rank + 1) % config->size;
	while (rank != config->rank && rank_set_has(&config->same_host, rank));
	return rank;
}

#define MOST_PAYLOAD_BYTES (XG_MAX_FRAME - XG_IP_UDP_BYTES)

/* A frame being written. */
struct outgoing {
	struct xg_header header;
	uint8_t body[MOST_PAYLOAD_BYTES - sizeof(struct xg_header)];
};

/* A frame that has passed the checks that are common to all opcodes. */
struct incoming {
	const struct xg_header *header;
	const uint8_t *body;
	uint32_t bytes;
	bool marked; /* with ECN's Congestion Experienced */
};

/* Where frames leave: a socket, or a simulated link. */
struct wire {
	/* Room in which the next frame can be built, so that sending it takes no copy. */
	struct outgoing *(*reserve)(struct wire *wire);
	/* Up to gso_frames frames in a row may be handed to the NIC in one piece. */
	void (*send)(struct wire *wire, const struct outgoing *frame, size_t bytes,
		     uint32_t gso_frames);
	/* Frames may wait for more to join them, until this is called. */
	void (*flush)(struct wire *wire);
};

struct peer {
	bool joined;		     /* it has spoken with this run's nonce */
	struct stopwatch silence;    /* any frame of its own stops this */
	struct stopwatch unanswered; /* only an answer stops this */
};

struct channel {
	const struct job_config *config;
	struct wire *wire;
	int number;
	uint32_t news; /* a bit for each other channel whose waiters should look again */
	uint64_t now;
	uint64_t nonce; /* 0 until the job has formed */
	uint32_t body_limit;
	uint32_t switched_body_limit;
	struct path path;
	struct peer *peers;
	struct xg_stats stats;
	/* Once failure is set, the job has ended. */
	_Atomic int failure;
	int failed_rank; /* the one that ended it */
	char cause[ERROR_SIZE];
};

/* channel.c */
int channel_init(struct channel *channel, const struct job_config *config, struct wire *wire,
		 int number, uint64_t now);
void channel_destroy(struct channel *channel);

static inline void channel_tell(struct channel *channel, int number)
{
	channel->news |= (uint32_t)(number != channel->number) << number;
}

/* Ends the job. Only the first cause counts. */
__attribute__((format(printf, 3, 4))) void channel_fail(struct channel *channel, int code,
							const char *format, ...);
/* Ends the job with "rank 3 (10.0.0.4) WHAT 10 s". */
void channel_time_out(struct channel *channel, int rank, const char *what, uint64_t limit);

void channel_heard(struct channel *channel, int rank);
void channel_answered(struct channel *channel, int rank);
/* Call it for each probe. It ends the job if the peer has left too many of them unanswered. */
void channel_probing(struct channel *channel, int rank);

/* Probes a peer, and asks whether it has offered a message. */
void channel_ping(struct channel *channel, int rank, uint32_t round, uint8_t step);

/* How long data has failed to get through from a peer that does answer probes. */
struct stall {
	struct stopwatch watch;
	uint32_t losses;
};

/* Call it for each loss. It ends the job if they have gone on for the whole time-out. */
void channel_stalled(struct channel *channel, struct stall *stall, int rank);

/* frame.c. No other frame may be begun or sent before this one is sent. */
struct outgoing *frame_begin(struct channel *channel, enum xg_opcode opcode, int rank);
/* For a frame that is built elsewhere. */
void frame_set_header(const struct channel *channel, struct outgoing *frame, enum xg_opcode opcode,
		      int rank);
void frame_send(struct channel *channel, struct outgoing *frame, uint32_t body_bytes,
		uint32_t gso_frames);
/* The same for a body that is a head, which is in place, and then a copy of some data. */
void frame_append_and_send(struct channel *channel, struct outgoing *frame, uint32_t head_bytes,
			   const void *data, uint32_t bytes, uint32_t gso_frames);
/* Sends a small frame with a copy of this body. */
void frame_send_body(struct channel *channel, enum xg_opcode opcode, int rank, const void *body,
		     uint32_t bytes);
/* The payload is aligned to 4 bytes. Its version and key are left for the caller to check. */
bool frame_accept(const struct channel *channel, const void *payload, size_t bytes,
		  struct incoming *frame);

#endif
