// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Hands frames and time to the three parts of a rank: its life cycle, owner and requester. */
#include <arpa/inet.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "life.h"
#include "requester.h"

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
	if (!engine->heard || !engine->life || !engine->requester) {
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
	free(engine->requester);
	free(engine->life);
	free(engine->heard);
	free(engine);
}

static bool dispatch(struct engine *engine, const struct incoming *frame)
{
	uint8_t opcode = frame->header->bth.opcode;

	if (opcode >= XG_OP_JOIN)
		return life_receive(engine->life, frame);
	if (!engine->nonce || frame->header->nonce != engine->nonce)
		return false;
	if (opcode == XG_OP_RESPONSE)
		return requester_receive(engine->requester, frame);
	engine->heard[frame->header->source] = engine->now;
	return opcode == XG_OP_GET_REDUCE && owner_serve(engine, frame);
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
	uint64_t next = engine->failure ? NEVER : requester_tick(engine->requester);

	return earlier(next, life_tick(engine->life));
}

void engine_add_table(struct engine *engine, struct xg_table *table)
{
	table->engine = engine;
	engine->tables[engine->table_count++] = table;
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
	char address[INET_ADDRSTRLEN];

	inet_ntop(AF_INET, &engine->config.addresses[rank], address, sizeof(address));
	engine_fail(engine, -ETIMEDOUT, "rank %d (%s) %s %g s", rank, address, what,
		    (double)duration / SECOND);
}
