/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Congestion control: how much a rank may have asked for and not yet received. Lookups count that
 * in rows, and messages in chunks.
 *
 * The window is the lesser of two limits. One follows the rate at which answers arrive, and keeps
 * the rank's own queue short. The other shrinks on a loss or an ECN mark, as TCP's window does.
 */
#ifndef XG_WINDOW_H
#define XG_WINDOW_H

#include "timers.h"

struct window {
	struct path *path;
	double frame;	  /* units that fill one frame */
	double efficient; /* with fewer units than this, frames leave part empty */
	double most;	  /* that the socket's buffer holds */
	double rate;	  /* units a nanosecond; 0 until it has been measured */
	uint64_t base_round_trip;
	uint64_t delivered;
	uint32_t in_flight;

	double congestion; /* the limit that losses and marks set */
	double loss;	   /* a running mean of the share of answers that are lost */
	double noise;	   /* the part of that loss which sending less has failed to mend */
	uint32_t futile_cuts;
	uint64_t cut_at; /* 0 if it has never shrunk */
};

/* Questions that were sent together, and how they fared. */
struct flight {
	uint64_t sent_at;
	uint64_t delivered_before;
	uint32_t units;
	bool alone;	 /* nothing else was in flight */
	bool limited;	 /* the window, and not the caller, set its size */
	bool marked;	 /* a router reported congestion */
	bool timed;	 /* its first answer has come */
	uint32_t wholes; /* things asked for: a whole is lost with any one of its parts */
	uint32_t parts;
	uint32_t wholes_lost;
};

/* The last two arguments are in frames. */
void window_init(struct window *window, struct path *path, double frame, double efficient,
		 double most);

uint32_t window_limit(const struct window *window);
/* How long to wait between flights, when even one frame in flight is too much. */
uint64_t window_pause(const struct window *window);
/* The most frames that a peer should hand to its NIC in one piece when it answers. */
uint8_t window_gso_frames(const struct window *window);

/* The flight's units are counted in in_flight already. */
void window_launch(const struct window *window, struct flight *flight, uint64_t now);
void window_answered(struct window *window, struct flight *flight, uint64_t now);
void window_land(struct window *window, const struct flight *flight, uint64_t now);
/* So many have come whole and unmarked, though nobody knows when they were sent. */
void window_took_unasked(struct window *window, uint32_t units);

#endif
