/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A rank's engine, driven by a test in simulated time and with no threads. */
#ifndef XG_SIMULATED_RANK_H
#define XG_SIMULATED_RANK_H

#include <stdio.h>
#include <stdlib.h>

#include "lib/engine/engine.h"

struct simulated_rank {
	struct wire wire; /* the test sets its send() */
	struct outgoing frame;
	struct job_config config;
	struct engine *engine;
	uint64_t tick_at;
	struct operation *op; /* NULL once it is over */
	int result;
	char error[ERROR_SIZE];
};

static inline struct outgoing *simulated_reserve(struct wire *wire)
{
	return &((struct simulated_rank *)wire)->frame;
}

static inline void simulated_flush(struct wire *wire __attribute__((unused)))
{
}

static inline void simulated_start(struct simulated_rank *rank, uint64_t now)
{
	rank->wire.reserve = simulated_reserve;
	rank->wire.flush = simulated_flush;
	rank->config.channels = 1;
	rank_set_add(&rank->config.same_host, rank->config.rank);
	rank->engine = engine_new(&rank->config, &rank->wire, now);
	rank->tick_at = now;
	if (!rank->engine)
		abort();
}

static inline void simulated_end_operation(struct simulated_rank *rank)
{
	rank->result = engine_end_operation(rank->engine, rank->op);
	snprintf(rank->error, sizeof(rank->error), "%s", rank->result ? xg_error() : "");
	rank->op->release(rank->op);
	rank->op = NULL;
}

static inline void simulated_stop(struct simulated_rank *rank)
{
	if (rank->op)
		simulated_end_operation(rank);
	engine_free(rank->engine);
	rank->engine = NULL;
}

static inline void simulated_submit(struct simulated_rank *rank, struct xg_request *request)
{
	if (worker_admit(rank->engine->workers, request))
		worker_claim(rank->engine->workers, request);
}

/* Ticks the engine, and runs as many steps of its operation as are ready. */
static inline void simulated_tick(struct simulated_rank *rank, uint64_t now)
{
	rank->engine->workers->channel.now = now;
	if (engine_has_publication_due(rank->engine))
		engine_serve_publication(rank->engine);
	rank->tick_at = worker_tick(rank->engine->workers);
	while (rank->op && engine_step_ready(rank->engine, rank->op)) {
		struct step step = engine_next_step(rank->engine, rank->op);

		if (step.run) {
			step.run(rank->op);
			engine_take_orders(rank->engine, rank->op);
		} else {
			simulated_end_operation(rank);
		}
		rank->tick_at = worker_tick(rank->engine->workers);
	}
}

static inline void simulated_call(struct simulated_rank *rank, const char *name,
				  struct operation *op, uint64_t now)
{
	if (!op || rank->op)
		abort();
	op->agenda.call = op->agenda.call ?: name;
	rank->op = op;
	engine_begin_operation(rank->engine, op);
	simulated_tick(rank, now);
}

#endif
