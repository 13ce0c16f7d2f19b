/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The rules by which a row follows its gradient. */
#ifndef XG_OPTIMISER_H
#define XG_OPTIMISER_H

#include "touches.h"

struct optimiser_text {
	char text[224];
};

/* Copies a caller's optimiser. Returns a negative errno with the thread's text set. */
int optimiser_check(struct xg_optimiser *optimiser, const struct xg_optimiser *given,
		    const struct xg_table *table);
/* What must be the same on all ranks. */
struct optimiser_text optimiser_text(const struct xg_optimiser *optimiser);

/* Whether the owner of some of a row's columns needs the gradient of all of them. */
static inline bool optimiser_needs_whole_rows(const struct xg_optimiser *optimiser)
{
	return optimiser->rule == XG_RULE_ROWWISE_ADAGRAD;
}

/* Call it once, before the rows are stepped. It works Adam's bias correction into the rate. */
void optimiser_prepare(struct xg_optimiser *optimiser);

/* Steps the rows that were touched, and any others that the rule moves. Is false without memory. */
bool optimiser_step(const struct xg_optimiser *optimiser, struct xg_table *table,
		    const struct touches *touches, struct bump_arena *arena);

#endif
