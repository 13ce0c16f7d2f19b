// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "trace.h"

#include <stdlib.h>

#define REPEAT (20 * MS)

struct tracer {
	struct engine *engine;
	uint32_t serial;
	uint32_t awaited;
	uint64_t started;
	uint64_t next_repeat;
	struct xg_trace paths[]; /* by peer; an answer to this trace has its serial */
};

struct tracer *tracer_new(struct engine *engine)
{
	struct tracer *tracer =
		calloc(1, sizeof(*tracer) + engine->config.size * sizeof(*tracer->paths));

	if (tracer)
		tracer->engine = engine;
	return tracer;
}

void tracer_start(struct tracer *tracer)
{
	const struct engine *engine = tracer->engine;

	if (tracer->awaited)
		return;
	tracer->paths[engine->config.rank].serial = ++tracer->serial;
	tracer->awaited = engine->config.size - 1;
	tracer->started = tracer->next_repeat = engine->now;
}

bool tracer_busy(const struct tracer *tracer)
{
	return tracer->awaited && !tracer->engine->failure;
}

static void send_trace(struct engine *engine, enum xg_opcode opcode, int rank,
		       const struct xg_trace *trace)
{
	struct outgoing frame;

	frame_begin(engine, &frame, opcode, rank, 0);
	memcpy(frame.body, trace, sizeof(*trace));
	frame_send(engine, &frame, sizeof(*trace));
}

bool tracer_receive(struct tracer *tracer, const struct incoming *frame)
{
	struct xg_trace trace, *path = &tracer->paths[frame->header->source];

	if (frame->bytes != sizeof(trace))
		return false;
	memcpy(&trace, frame->body, sizeof(trace));
	if (frame->header->bth.opcode == XG_OP_TRACE) {
		send_trace(tracer->engine, XG_OP_TRACED, frame->header->source, &trace);
	} else if (trace.serial == tracer->serial && path->serial != tracer->serial) {
		*path = trace;
		tracer->awaited--;
	}
	return true;
}

uint64_t tracer_tick(struct tracer *tracer)
{
	struct engine *engine = tracer->engine;

	if (!tracer->awaited)
		return NEVER;
	if (engine->now < tracer->next_repeat)
		return tracer->next_repeat;
	for (int rank = 0; rank < engine->config.size && !engine->failure; rank++) {
		if (tracer->paths[rank].serial == tracer->serial)
			continue;
		if (engine->now - tracer->started >= engine->config.timeout)
			engine_time_out(engine, rank, "did not answer a trace within",
					engine->config.timeout);
		else
			send_trace(engine, XG_OP_TRACE, rank,
				   &(struct xg_trace){ .serial = tracer->serial });
	}
	return tracer->next_repeat = engine->now + REPEAT;
}

static const char *explain(const struct xg_acceleration *found, bool per_row)
{
	if (!found->peers)
		return "the job has one rank, so it uses no network";
	if (per_row)
		return "the job asked for per-row gets, which switches only forward";
	if (!found->switched)
		return "no xgather switch is on the way to any peer; run xgather doctor where one should be";
	if (!found->accelerated)
		return "the switches only forward; their mode or table sizes say so, or plain routers lead responses round them";
	if (!found->cached)
		return "switches merge sums but cache no rows; see their mode and cache_lines";
	if (!found->merged)
		return "switches cache rows but merge no sums; see their mode and slots";
	if (found->cached < found->peers || found->merged < found->peers)
		return "switches cache rows and merge sums, but only on the way to some peers";
	return "switches cache rows and merge sums on the way to every peer";
}

void tracer_conclude(const struct tracer *tracer, struct xg_acceleration *result)
{
	const struct engine_config *config = &tracer->engine->config;

	*result = (struct xg_acceleration){ .peers = config->size - 1 };
	for (int rank = 0; rank < config->size; rank++) {
		result->switched += tracer->paths[rank].switches > 0;
		result->cached += tracer->paths[rank].caching > 0;
		result->merged += tracer->paths[rank].merging > 0;
	}
	result->accelerated = !config->per_row && (result->cached || result->merged);
	result->reason = explain(result, config->per_row);
}
