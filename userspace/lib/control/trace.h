/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Finds out what the switches on the way to each peer do for this rank. */
#ifndef XG_TRACE_H
#define XG_TRACE_H

#include "lib/net/channel.h"
#include "lib/net/ranks.h"

/* It is released with free(). */
struct tracer *tracer_new(struct channel *channel);

/* Asks every peer, unless that is under way. */
void tracer_start(struct tracer *tracer);
bool tracer_busy(const struct tracer *tracer);
void tracer_list_awaited(const struct tracer *tracer, struct rank_set *ranks);
void tracer_conclude(const struct tracer *tracer, struct xg_acceleration *result);

/* Takes a TRACE or a TRACED. Returns false if it is malformed. */
bool tracer_receive(struct tracer *tracer, const struct incoming *frame);
uint64_t tracer_tick(struct tracer *tracer);

#endif
