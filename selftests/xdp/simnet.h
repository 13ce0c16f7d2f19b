/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The library's engines and real switches, joined by links that misbehave in simulated time. */
#ifndef XG_SIMNET_H
#define XG_SIMNET_H

#include "rig.h"
#include "simulated_rank.h"

#define SIMNET_RANKS 16

/* Chances, for each frame on each link. */
struct weather {
	double loss;
	double duplicate;
	double delay; /* by up to 5 ms; others overtake it */
	double corrupt;
	double wipe; /* of the switch that it reaches */
};

struct simnet_host {
	struct simulated_rank rank;
	struct simnet *net;
	uint64_t paused_until;
};

struct simnet {
	struct rig *rig;
	struct weather weather;
	uint64_t random;
	uint64_t now;
	int size;
	struct simnet_host hosts[SIMNET_RANKS];
	union endpoint addresses[SIMNET_RANKS];
	/* Frames in flight: a binary heap by time of arrival. */
	struct event **events;
	size_t event_count;
	uint64_t events_made;
	uint64_t wipes;
};

/*
 * Starts a new run of the fabric's first job, with its counters about to wrap. Frames of the last
 * run may still arrive.
 */
void simnet_start(struct simnet *net);
void simnet_free(struct simnet *net);

/* Handles the next frame or timer. Returns false if there is none. */
bool simnet_step(struct simnet *net);

#endif
