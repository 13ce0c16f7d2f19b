// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Hands frames and time to the parts of a rank: its life cycle, owner, requester and exchange. */
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "lib/collective/exchange.h"
#include "lib/control/life.h"
#include "lib/control/trace.h"
#include "lib/lookup/requester.h"

struct engine *engine_new(const struct engine_config *config, uint64_t now)
{
	struct engine *engine = calloc(1, sizeof(*engine));

	if (!engine)
		return NULL;
	engine->config = *config;
	engine->now = now;
	engine->body_limit = xg_body_limit(config->mtu);
	engine->heard = calloc(config->size, sizeof(*engine->heard));
	engine->life = life_new(engine);
	engine->requester = requester_new(engine);
	engine->exchange = exchange_new(engine);
	engine->tracer = tracer_new(engine);
	STAILQ_INIT(&engine->held);
	if (!engine->heard || !engine->life || !engine->requester || !engine->exchange ||
	    !engine->tracer) {
		engine_free(engine);
		return NULL;
	}
	return engine;
}

void engine_free(struct engine *engine)
{
	if (!engine)
		return;
	for (uint32_t i = 0; i < engine->table_count; i++)
		table_free(engine->tables[i]);
	hold_release(engine, false);
	free(engine->tracer);
	free(engine->exchange);
	free(engine->requester);
	free(engine->life);
	free(engine->heard);
	free(engine);
}

void engine_serve(struct engine *engine, const struct incoming *frame)
{
	bool fetch = frame->header->bth.opcode == XG_OP_FETCH;

	if (!(fetch ? exchange_serve(engine->exchange, frame) : owner_serve(engine, frame)))
		engine->stats.frames_rejected++;
}

static bool dispatch(struct engine *engine, const struct incoming *frame)
{
	uint8_t opcode = frame->header->bth.opcode;

	if (opcode >= XG_OP_JOIN && opcode <= XG_OP_ABORT)
		return life_receive(engine->life, frame);
	if (!engine->nonce || frame->header->nonce != engine->nonce)
		return false;
	if (opcode == XG_OP_RESPONSE)
		return requester_receive(engine->requester, frame);
	engine->heard[frame->header->source] = engine->now;
	if (opcode == XG_OP_ARRIVE)
		return life_take_arrival(engine->life, frame);
	if (opcode == XG_OP_TRACE || opcode == XG_OP_TRACED)
		return tracer_receive(engine->tracer, frame);
	if (opcode == XG_OP_CHUNK)
		return exchange_receive(engine->exchange, frame);
	if (opcode != XG_OP_GET_REDUCE && opcode != XG_OP_FETCH)
		return false;
	if (!hold_if_early(engine, frame))
		engine_serve(engine, frame);
	return true;
}

void engine_receive(struct engine *engine, const void *payload, size_t bytes)
{
	struct incoming frame;

	engine->stats.frames_in++;
	engine->stats.bytes_in += bytes;
	if (engine->failure)
		return;
	if (!frame_accept(engine, payload, bytes, &frame) || !dispatch(engine, &frame))
		engine->stats.frames_rejected++;
}

uint64_t engine_tick(struct engine *engine)
{
	uint64_t next = NEVER;

	if (!engine->failure)
		next = earlier(requester_tick(engine->requester), exchange_tick(engine->exchange));
	if (!engine->failure)
		next = earlier(next, tracer_tick(engine->tracer));
	return earlier(next, life_tick(engine->life));
}

void engine_add_table(struct engine *engine, struct xg_table *table)
{
	table->engine = engine;
	engine->tables[table->index] = table;
	engine->table_count += table->index < XG_MAX_TABLES;
}

const struct xg_table *engine_find_table(const struct engine *engine, const struct xg_get *get)
{
	const struct xg_table *table =
		get->table < XG_MAX_TABLES + SCRATCH_TABLES ? engine->tables[get->table] : NULL;

	return table && get->pool < POOL_COUNT && get->key == table->keys[get->pool] ? table : NULL;
}

void engine_fail(struct engine *engine, int code, const char *format, ...)
{
	va_list args;

	if (engine->failure)
		return;
	engine->failure = code;
	va_start(args, format);
	vsnprintf(engine->cause, sizeof(engine->cause), format, args);
	va_end(args);
	life_announce_failure(engine->life, engine->config.rank, engine->cause);
}

void engine_time_out(struct engine *engine, int rank, const char *what, uint64_t duration)
{
	engine_fail(engine, -ETIMEDOUT, "rank %d (%s) %s %g s", rank,
		    endpoint_address(&engine->config.addresses[rank]).text, what,
		    (double)duration / SECOND);
}
