// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Requests that come too soon. Ranks leave a collective call at different moments, so one may ask
 * for a table or an exchange that this rank is still agreeing on. Such frames wait here, in order.
 */
#include <stdlib.h>
#include <string.h>

#include "lib/collective/exchange.h"

#define MOST_HELD_BYTES (16 << 20) /* beyond which frames are lost, and asked for again */

struct held_frame {
	STAILQ_ENTRY(held_frame) link;
	uint32_t bytes;
	struct outgoing copy;
};

static bool must_wait(const struct engine *engine, const struct incoming *frame)
{
	const struct xg_get *get = (const struct xg_get *)frame->body;
	const struct xg_table *table;

	if (frame->header->bth.opcode == XG_OP_FETCH)
		return exchange_holds(engine->exchange, frame);
	/* Owners answer in order, probes included. */
	if (!STAILQ_EMPTY(&engine->held))
		return true;
	table = frame->bytes >= sizeof(*get) ? engine_find_table(engine, get) : NULL;
	return table && table->held;
}

bool hold_if_early(struct engine *engine, const struct incoming *frame)
{
	struct held_frame *held;

	if (!must_wait(engine, frame))
		return false;
	held = engine->held_bytes < MOST_HELD_BYTES ? malloc(sizeof(*held)) : NULL;
	if (!held)
		return true;
	held->bytes = frame->bytes;
	memcpy(&held->copy, frame->header, sizeof(*frame->header) + frame->bytes);
	STAILQ_INSERT_TAIL(&engine->held, held, link);
	engine->held_bytes += sizeof(*held);
	return true;
}

void hold_release(struct engine *engine, bool serve)
{
	while (!STAILQ_EMPTY(&engine->held)) {
		struct held_frame *held = STAILQ_FIRST(&engine->held);

		STAILQ_REMOVE_HEAD(&engine->held, link);
		if (serve)
			engine_serve(engine, &(struct incoming){ &held->copy.header,
								 held->copy.body, held->bytes });
		free(held);
	}
	engine->held_bytes = 0;
}
