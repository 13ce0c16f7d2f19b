/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A set of ranks, for messages that say whom a call is waiting for. */
#ifndef XG_RANKS_H
#define XG_RANKS_H

#include <stdbool.h>
#include <stdint.h>

#include "xg_wire.h"

struct rank_set {
	uint64_t bits[XG_MAX_RANKS / 64];
};

static inline void rank_set_add(struct rank_set *set, int rank)
{
	set->bits[rank / 64] |= 1ULL << rank % 64;
}

static inline bool rank_set_has(const struct rank_set *set, int rank)
{
	return set->bits[rank / 64] >> rank % 64 & 1;
}

/* The lowest rank that is at least `from`, or -1. */
int rank_set_next(const struct rank_set *set, int from);

struct rank_text {
	char text[128];
};

/* "rank 2", "ranks 2 and 5", or the first few "and 30 more". */
struct rank_text rank_set_text(const struct rank_set *set);

#endif
