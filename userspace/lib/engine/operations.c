// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Carries out what the steps of an operation order. */
#include <assert.h>

#include "engine.h"
#include "lib/lookup/requester.h"

void engine_begin_operation(struct engine *engine, struct operation *op)
{
	assert(!engine->operation);
	engine->operation = op;
	op->config = engine->channel.config;
	op->catalog = &engine->catalog;
	op->nonce = engine->channel.nonce;
}

static bool was_refused(const struct operation *op)
{
	return op->meeting.over && op->meeting.error;
}

struct step engine_next_step(struct engine *engine, struct operation *op)
{
	struct step step = op->next;

	if (engine->channel.failure || was_refused(op))
		return (struct step){};
	op->round = mailbox_round(engine->mailbox);
	op->next = (struct step){};
	op->ready = NULL;
	op->orders = (struct orders){};
	return step;
}

void engine_take_orders(struct engine *engine, struct operation *op)
{
	int rank = engine->channel.config->rank;

	if (op->fatal_error)
		channel_fail(&engine->channel, op->fatal_error, "%s", op->fatal_text);
	if (engine->channel.failure)
		return;
	if (op->orders.meet)
		tree_enter(engine->tree, &op->meeting);
	if (op->orders.offer)
		exchange_offer(&op->exchange, engine->mailbox, rank);
	if (op->orders.fetch)
		exchange_fetch(&op->exchange, engine->mailbox, rank);
	for (uint32_t i = 0; i < op->orders.request_count; i++)
		requester_submit(engine->requester, op->orders.requests[i]);
}

bool engine_step_ready(const struct engine *engine, const struct operation *op)
{
	if (engine->channel.failure || was_refused(op))
		return true;
	if (op->ready)
		return op->ready(op);
	return op->meeting.over && !op->exchange.pending &&
	       (!op->request || request_done(op->request));
}

int engine_end_operation(struct engine *engine, struct operation *op)
{
	const struct channel *channel = &engine->channel;
	struct xg_request *request;

	exchange_cancel(&op->exchange, engine->mailbox);
	tree_abandon(engine->tree);
	mailbox_return_borrowed(engine->mailbox);
	/* The first of these is a new table that the ranks did not agree on, if there is one. */
	catalog_drop(&engine->catalog, engine->catalog.count);
	for (int i = 0; i < SCRATCH_TABLES; i++)
		catalog_drop(&engine->catalog, XG_MAX_TABLES + i);
	engine->operation = NULL;
	while (!channel->failure && (request = TAILQ_FIRST(&engine->deferred))) {
		TAILQ_REMOVE(&engine->deferred, request, link);
		engine_submit(engine, request);
	}
	if (was_refused(op))
		return error_set(op->meeting.error, "%s", op->meeting.text);
	/* A call whose last meeting is over has succeeded, even if the job has ended since. */
	if (!op->next.run ||
	    (op->next.run == operation_done && op->meeting.over && !op->fatal_error))
		return 0;
	return error_set(channel->failure, "%s", channel->cause);
}
