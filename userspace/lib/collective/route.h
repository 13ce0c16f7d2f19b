/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The two routes of a collective call's data. Switches add and multiply it, which spares the links.
 * All-to-alls between the hosts cost far less CPU. So the speed of the links decides.
 */
#ifndef XG_ROUTE_H
#define XG_ROUTE_H

#include "blocks.h"

struct route {
	struct block_move move;
	/* The operation sets these, by rank, for each exchange. This rank's own are ignored. */
	struct iovec *send;
	struct iovec *receive;

	step_fn *after_exchange;
	step_fn *through_switch; /* while the ranks are voting */
	uint32_t votes;		 /* for the switch */
};

static inline struct route *route_of(struct operation *op)
{
	return container_of(op, struct route, move.op);
}

/*
 * No rank offers more than `most_bytes` in one exchange. Returns -ENOMEM with the thread's text
 * set.
 */
int route_init(struct route *route, size_t most_bytes);
void route_free(struct route *route);

/*
 * Runs the first step of one route, the same on all ranks. If they have to vote, they do so in
 * on_hosts' first exchange, and may abandon it before anything is received.
 */
void route_choose(struct route *route, step_fn *through_switch, step_fn *on_hosts);

/* Orders an exchange. Nothing is received until all ranks have finished the one before. */
void route_exchange(struct route *route, step_fn *next);
/* The step after the last exchange. */
void route_finish(struct operation *op);

/* Adds sizes that must be the same on all ranks to the agenda. Returns their sum, or SIZE_MAX. */
size_t route_describe_sizes(struct operation *op, const size_t *sizes);

#endif
