/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The library's engines and real switches, joined by links that misbehave in simulated time. */
#ifndef XG_SIMNET_H
#define XG_SIMNET_H

#include "lib/control/life.h"
#include "rig.h"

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
	struct simnet *net;
	struct engine *engine;
	uint64_t tick_at;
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
	struct flight **flights;
	size_t flight_count;
	uint64_t flights_made;
	uint64_t wipes;
};

/* Starts a new run of the fabric's first job. Frames of the last run may still arrive. */
void simnet_start(struct simnet *net);
void simnet_free(struct simnet *net);

/* Has the host's engine act on what it has just been given. */
void simnet_kick(struct simnet *net, int rank);

/* Handles the next frame or timer. Returns false if there is none. */
bool simnet_step(struct simnet *net);

#endif
