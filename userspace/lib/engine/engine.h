/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * One rank's whole protocol logic, with no socket, clock or thread. Its driver sets channel.now,
 * hands it frames, and calls engine_tick() after each batch of them and when the last tick asked.
 */
#ifndef XG_ENGINE_H
#define XG_ENGINE_H

#include "lib/collective/operation.h"
#include "lib/control/gauge.h"
#include "lib/control/membership.h"
#include "lib/control/trace.h"

struct engine {
	struct channel channel;
	struct membership *membership;
	struct gauge gauge;
	struct mailbox *mailbox;
	struct tree *tree;
	struct tracer *tracer;
	struct catalog catalog;
	struct requester *requester;
	TAILQ_HEAD(, xg_request) deferred; /* lookups in a table that an operation has closed */
	const struct operation *operation; /* the one under way */
};

/* engine.c. It starts to join the job. The config and the wire must outlive it. */
struct engine *engine_new(const struct job_config *config, struct wire *wire, uint64_t now);
void engine_free(struct engine *engine);
/* The payload is aligned to 4 bytes. */
void engine_receive(struct engine *engine, const void *payload, size_t bytes, bool marked);
/* Returns when it next wants to be called. */
uint64_t engine_tick(struct engine *engine);

/* Starts a caller's lookups. The request is in use until it is done or the job has ended. */
void engine_submit(struct engine *engine, struct xg_request *request);

/* The ranks that a request, or with NULL any other call, is waiting for. */
void engine_list_awaited(const struct engine *engine, const struct xg_request *request,
			 struct rank_set *ranks);

/*
 * operations.c. A driver runs an operation like this, with its lock held but where it says not:
 *
 *	engine_begin_operation(engine, op);
 *	while ((step = engine_next_step(engine, op)).run) {
 *		step.run(op), without the lock unless step.exclusive;
 *		engine_take_orders(engine, op);
 *		wait until engine_step_ready(engine, op);
 *	}
 *	err = engine_end_operation(engine, op);
 *	op->release(op);
 */
void engine_begin_operation(struct engine *engine, struct operation *op);
struct step engine_next_step(struct engine *engine, struct operation *op);
void engine_take_orders(struct engine *engine, struct operation *op);
bool engine_step_ready(const struct engine *engine, const struct operation *op);
/* Returns the operation's error, with the thread's text set. */
int engine_end_operation(struct engine *engine, struct operation *op);

#endif
