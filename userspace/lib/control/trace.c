// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <stdlib.h>
#include <string.h>

#include "trace.h"

struct tracer {
	struct channel *channel;
	uint32_t serial;
	uint32_t awaited;
	struct probe_timer timer;
	struct xg_trace paths[]; /* by peer; an answer to this trace has its serial */
};

struct tracer *tracer_new(struct channel *channel)
{
	struct tracer *tracer =
		calloc(1, sizeof(*tracer) + channel->config->size * sizeof(*tracer->paths));

	if (tracer)
		tracer->channel = channel;
	return tracer;
}

static bool awaits(const struct tracer *tracer, int rank)
{
	return tracer->paths[rank].serial != tracer->serial;
}

static void ask_awaited(struct tracer *tracer)
{
	struct xg_trace trace = { .serial = tracer->serial };

	for (int rank = 0; rank < tracer->channel->config->size; rank++) {
		if (!awaits(tracer, rank))
			continue;
		channel_probing(tracer->channel, rank);
		frame_send_body(tracer->channel, XG_OP_TRACE, rank, &trace, sizeof(trace));
	}
}

void tracer_start(struct tracer *tracer)
{
	const struct channel *channel = tracer->channel;

	if (tracer->awaited)
		return;
	tracer->paths[channel->config->rank].serial = ++tracer->serial;
	tracer->awaited = channel->config->size - 1;
	probe_timer_restart(&tracer->timer, channel->now);
	ask_awaited(tracer);
}

bool tracer_busy(const struct tracer *tracer)
{
	return tracer->awaited;
}

void tracer_list_awaited(const struct tracer *tracer, struct rank_set *ranks)
{
	for (int rank = 0; rank < tracer->channel->config->size; rank++)
		if (awaits(tracer, rank))
			rank_set_add(ranks, rank);
}

bool tracer_receive(struct tracer *tracer, const struct incoming *frame)
{
	const struct xg_trace *trace = (const struct xg_trace *)frame->body;
	int rank = frame->header->source;

	if (frame->bytes != sizeof(*trace))
		return false;
	if (frame->header->bth.opcode == XG_OP_TRACE) {
		frame_send_body(tracer->channel, XG_OP_TRACED, rank, trace, sizeof(*trace));
		return true;
	}
	channel_answered(tracer->channel, rank);
	if (trace->serial == tracer->serial && awaits(tracer, rank)) {
		tracer->paths[rank] = *trace;
		tracer->awaited--;
	}
	return true;
}

uint64_t tracer_tick(struct tracer *tracer)
{
	const struct channel *channel = tracer->channel;

	if (!tracer->awaited)
		return NEVER;
	if (probe_timer_expire(&tracer->timer, &channel->path, channel->now))
		ask_awaited(tracer);
	return probe_timer_deadline(&tracer->timer, &channel->path, channel->now);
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
	const struct job_config *config = tracer->channel->config;

	*result = (struct xg_acceleration){ .peers = config->size - 1 };
	for (int rank = 0; rank < config->size; rank++) {
		result->switched += tracer->paths[rank].switches > 0;
		result->cached += tracer->paths[rank].caching > 0;
		result->merged += tracer->paths[rank].merging > 0;
	}
	result->accelerated = !config->per_row && (result->cached || result->merged);
	result->reason = explain(result, config->per_row);
}
