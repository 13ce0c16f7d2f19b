// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Carries out what the steps of an operation order. */
#include <assert.h>

#include "engine.h"
#include "lib/lookup/requester.h"

void engine_begin_operation(struct engine *engine, struct operation *op)
{
	assert(!engine->operation);
	engine->operation = op;
	op->config = engine->workers->channel.config;
	op->catalog = &engine->catalog;
	op->arena = &engine->arena;
	op->switched = engine->workers->requester->switched;
	op->measured_rate = 8 * SECOND * engine->workers->channel.body_limit /
			    max(engine->workers->channel.path.frame_time, 1);
	op->nonce = engine->workers->channel.nonce;
}

static bool was_refused(const struct operation *op)
{
	return op->meeting.over && op->meeting.error;
}

struct step engine_next_step(struct engine *engine, struct operation *op)
{
	struct step step = op->next;

	if (engine->workers->channel.failure || was_refused(op))
		return (struct step){};
	op->round = mailbox_round(engine->workers->mailbox);
	op->changed_catalog |= step.exclusive;
	op->next = (struct step){};
	op->ready = NULL;
	op->orders = (struct orders){};
	return step;
}

static void start_request(struct engine *engine, struct xg_request *request)
{
	request_open(request, engine->worker_count);
	for (int i = 0; i < request->sharers; i++)
		worker_claim(&engine->workers[request_sharer(engine, request, i)], request);
}

static void start_exchange(struct engine *engine, struct operation *op)
{
	int channels = operation_orders_stripes(op) ? engine->worker_count : 1;

	op->striped |= channels > 1;
	for (struct worker *worker = engine->workers; worker < engine->workers + channels;
	     worker++) {
		mailbox_follow(worker->mailbox, engine->workers->mailbox);
		if (worker->channel.number && op->orders.fetch)
			mailbox_forget_earlier_rounds(worker->mailbox);
		if (op->orders.offer)
			exchange_offer(&op->exchange, worker->mailbox, &worker->channel);
		if (op->orders.fetch)
			exchange_fetch(&op->exchange, worker->mailbox, &worker->channel);
	}
}

static void end_exchange(struct engine *engine, struct operation *op)
{
	int channels = op->striped ? engine->worker_count : 1;

	for (struct worker *worker = engine->workers; worker < engine->workers + channels;
	     worker++) {
		exchange_cancel(&op->exchange, worker->mailbox, &worker->channel);
		mailbox_return_borrowed(worker->mailbox);
	}
}

void engine_take_orders(struct engine *engine, struct operation *op)
{
	if (op->fatal_error)
		channel_fail(&engine->workers->channel, op->fatal_error, "%s", op->fatal_text);
	if (engine->workers->channel.failure)
		return;
	if (op->orders.meet)
		tree_enter(engine->tree, &op->meeting);
	start_exchange(engine, op);
	for (uint32_t i = 0; i < op->orders.request_count; i++)
		start_request(engine, op->orders.requests[i]);
}

bool engine_step_ready(const struct engine *engine, const struct operation *op)
{
	if (engine->workers->channel.failure || was_refused(op))
		return true;
	if (op->ready)
		return op->ready(op);
	return op->meeting.over && !op->exchange.pending &&
	       (!op->request || request_done(op->request));
}

static void restore_catalog(struct engine *engine, const struct operation *op)
{
	struct xg_request *request;

	engine_spread_failure(engine);
	if (op->unconfirmed)
		catalog_drop(&engine->catalog, op->unconfirmed->index);
	catalog_drop_scratch(&engine->catalog);
	catalog_reopen(&engine->catalog);
	for (struct worker *worker = engine->workers;
	     worker < engine->workers + engine->worker_count; worker++) {
		while (!worker->channel.failure && (request = TAILQ_FIRST(&worker->deferred))) {
			TAILQ_REMOVE(&worker->deferred, request, link);
			start_request(engine, request);
		}
	}
}

int engine_end_operation(struct engine *engine, struct operation *op)
{
	const struct channel *channel = &engine->workers->channel;

	end_exchange(engine, op);
	tree_abandon(engine->tree);
	if (op->changed_catalog && !op->leaves_tables_closed)
		restore_catalog(engine, op);
	engine->operation = NULL;
	if (was_refused(op))
		return error_set(op->meeting.error, "%s", op->meeting.text);
	/* A call whose last meeting is over has succeeded, even if the job has ended since. */
	if (!op->next.run ||
	    (op->next.run == operation_done && op->meeting.over && !op->fatal_error))
		return 0;
	return error_set(channel->failure, "%s", channel->cause);
}
