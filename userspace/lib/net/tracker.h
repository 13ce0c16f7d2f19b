/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Keeps track of frames that a rank has asked its peers for, and finds those that are lost. Chunks
 * of messages and the answers of direct lookups both arrive this way.
 */
#ifndef XG_TRACKER_H
#define XG_TRACKER_H

#include <sys/queue.h>

#include "channel.h"
#include "window.h"

#define GRANT_FRAMES 44 /* the most that one GSO send holds at an MTU of 1,500 */

/* Frames that one question has asked for. A peer sends them in order. */
struct grant {
	TAILQ_ENTRY(grant) link;
	uint64_t missing; /* a bit for each frame */
	uint64_t lost_at; /* NEVER, until a later frame overtakes some of them */
	bool asked;	  /* false for the opening of a message, which comes unasked */
	bool premature;	  /* an opening that may have come before this rank had joined */
	bool repeated;
	struct flight flight;
};

/* One peer's grants, in the order in which they were last asked for. */
struct grant_queue {
	TAILQ_HEAD(, grant) grants;
	int peer;
	uint32_t in_flight; /* frames */
	struct stall stall;
};

struct tracker {
	struct channel *channel;
	struct window window;
	struct probe_timer timer;
	uint64_t next_loss; /* no grant's lost_at is before this */
	uint64_t paused_until;
};

/* With fewer than `efficient` frames in flight, the window costs more than the queue it spares. */
void tracker_init(struct tracker *tracker, struct channel *channel, uint32_t efficient);
void grant_queue_init(struct grant_queue *queue, int peer);

/* The frames to ask of one peer before it is the next one's turn. */
uint32_t tracker_turn(const struct tracker *tracker);
bool tracker_has_room(const struct tracker *tracker, uint32_t frames);

void tracker_add(struct tracker *tracker, struct grant_queue *queue, struct grant *grant,
		 uint32_t frames);
void tracker_remove(struct tracker *tracker, struct grant_queue *queue, struct grant *grant);
/* Call it for each question. Returns the most frames that the peer should send in one piece. */
uint8_t tracker_ask(struct tracker *tracker, struct grant_queue *queue, struct grant *grant);

static inline bool grant_awaits(const struct grant *grant, uint32_t frame)
{
	return frame < GRANT_FRAMES && grant->missing >> frame & 1;
}

/* Returns whether that was the grant's last frame. It is then off the queue. */
bool tracker_arrive(struct tracker *tracker, struct grant_queue *queue, struct grant *grant,
		    uint32_t frame, bool marked);
/* Call it for a frame that no grant awaits. */
void tracker_unexpected(struct tracker *tracker);
/* The peer has answered a ping, and so has sent all that was asked before it. */
void tracker_pong(struct tracker *tracker, struct grant_queue *queue, uint64_t ping_sent_at);

/* Returns whether it is time to call tracker_take_lost() on every queue, until each gives NULL. */
bool tracker_losses_due(struct tracker *tracker);
/* The caller asks for the grant again. */
struct grant *tracker_take_lost(struct tracker *tracker, struct grant_queue *queue);
/* Returns whether it is time to ping the peers that are awaited. */
bool tracker_probe_due(struct tracker *tracker);
uint64_t tracker_deadline(const struct tracker *tracker);

#endif
