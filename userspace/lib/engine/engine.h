/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * One rank's whole protocol logic, with no socket, clock or thread. It has a worker for each
 * channel. A worker's driver sets channel.now, hands it frames, and calls worker_tick() after each
 * batch of them and when the last tick asked.
 *
 * Each worker has a lock of its own, which also lets it read the catalog. The first worker's lock
 * covers the rest of the engine. Calls that are marked "exclusive" need all the locks.
 */
#ifndef XG_ENGINE_H
#define XG_ENGINE_H

#include "lib/control/gauge.h"
#include "lib/control/membership.h"
#include "lib/control/trace.h"
#include "lib/lookup/owner.h"
#include "lib/train/publication.h"

struct worker {
	struct channel channel;
	struct engine *engine;
	struct mailbox *mailbox;
	struct requester *requester;
	struct held_frame held;
	TAILQ_HEAD(, xg_request) deferred; /* lookups in a table that an operation has closed */
};

struct engine {
	struct worker workers[XG_MAX_CHANNELS];
	int worker_count;
	struct catalog catalog;
	struct membership *membership;
	struct gauge gauge;
	struct tree *tree;
	struct tracer *tracer;
	struct subscriber subscriber;
	uint64_t receipt_at; /* when to see again whether the subscriber may send its receipt */
	const struct operation *operation; /* the one under way */
	struct bump_arena arena;	   /* only for that one's steps, and so under no lock */
};

/* engine.c. It starts to join the job. The config and the wire must outlive it. */
struct engine *engine_new(const struct job_config *config, struct wire *wire, uint64_t now);
void engine_free(struct engine *engine);
/* Once the job has formed, and before it has a table. Returns NULL if there is no memory. */
struct worker *engine_add_worker(struct engine *engine, struct wire *wire);

/* Exclusive. Stops every worker if one has failed. None touches a request after that. */
void engine_spread_failure(struct engine *engine);
/* The first worker's driver checks this after each tick, and calls the second, which is exclusive.
 */
bool engine_has_publication_due(const struct engine *engine);
void engine_serve_publication(struct engine *engine);

/* worker.c. The payload is aligned to 4 bytes. */
void worker_receive(struct worker *worker, const void *payload, size_t bytes, bool marked);
/* Returns when it next wants to be called. */
uint64_t worker_tick(struct worker *worker);

/*
 * Takes a caller's lookups, which are in use until they are done or the job has ended. If it
 * returns true, each of the request's sharers must now be given it by worker_claim().
 */
bool worker_admit(struct worker *worker, struct xg_request *request);
void worker_claim(struct worker *worker, struct xg_request *request);
bool worker_has_claims(const struct worker *worker);

static inline int request_sharer(const struct engine *engine, const struct xg_request *request,
				 int index)
{
	return (request->channel + index) % engine->worker_count;
}

/* The ranks that a request, or with NULL any other call, is waiting for. */
void worker_list_awaited(const struct worker *worker, const struct xg_request *request,
			 struct rank_set *ranks);

/*
 * operations.c. A driver runs an operation like this, with the first lock held but where it says
 *not:
 *
 *	engine_begin_operation(engine, op);
 *	while ((step = engine_next_step(engine, op)).run) {
 *		step.run(op), with all the locks if step.exclusive, and otherwise with none;
 *		engine_take_orders(engine, op), with all the locks for requests or stripes;
 *		wait until engine_step_ready(engine, op);
 *	}
 *	err = engine_end_operation(engine, op), with all the locks if op->changed_catalog or
 *		op->striped;
 *	op->release(op);
 */
void engine_begin_operation(struct engine *engine, struct operation *op);
struct step engine_next_step(struct engine *engine, struct operation *op);
void engine_take_orders(struct engine *engine, struct operation *op);
bool engine_step_ready(const struct engine *engine, const struct operation *op);
/* Returns the operation's error, with the thread's text set. */
int engine_end_operation(struct engine *engine, struct operation *op);

#endif
