/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Congestion control: how many rows, or chunks, a rank may have asked for and not yet received. */
#ifndef XG_WINDOW_H
#define XG_WINDOW_H

#include <stdbool.h>
#include <stdint.h>

struct window {
	double rows;
	double first_rows;
	double most_rows;
	double loss;  /* a running estimate of the share of owners' answers that are lost */
	double noise; /* the part of that which sending less has failed to mend */
	uint32_t futile_cuts;
	uint64_t cut_at; /* when it last shrank; 0 if it never has */
};

/* How a burst of requests fared. */
struct burst_outcome {
	uint64_t sent_at;
	uint32_t rows;
	uint32_t rows_in_flight; /* with those of earlier bursts, when it left */
	uint32_t pieces;	 /* pairs of a slot and an owner */
	uint32_t slots;
	uint32_t slots_lost;
};

void window_init(struct window *window, uint32_t rows, uint32_t most_rows);
uint32_t window_limit(const struct window *window);
/* How long to wait after a burst, when even one frame in flight is too much. */
uint64_t window_pause(const struct window *window, uint64_t round_trip);
void window_update(struct window *window, const struct burst_outcome *outcome, uint64_t now);

#endif
