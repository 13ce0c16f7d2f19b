// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* An engine's life, and the work that concerns all its workers at once. */
#include <stdlib.h>

#include "engine.h"
#include "lib/lookup/requester.h"

#define RECEIPT_DELAY MS
#define PREPARED_BYTES (1 << 20) /* so that the first training steps take few page faults */

static void destroy_worker(struct worker *worker)
{
	requester_free(worker->requester);
	mailbox_free(worker->mailbox);
	channel_destroy(&worker->channel);
}

static struct worker *new_worker(struct engine *engine, struct wire *wire, uint64_t now)
{
	struct worker *worker = &engine->workers[engine->worker_count];

	if (channel_init(&worker->channel, engine->catalog.config, wire, engine->worker_count, now))
		return NULL;
	worker->engine = engine;
	TAILQ_INIT(&worker->deferred);
	worker->mailbox = mailbox_new(&worker->channel);
	worker->requester = requester_new(&worker->channel, &engine->catalog);
	if (!worker->mailbox || !worker->requester) {
		destroy_worker(worker);
		return NULL;
	}
	engine->worker_count++;
	return worker;
}

struct engine *engine_new(const struct job_config *config, struct wire *wire, uint64_t now)
{
	struct engine *engine = calloc(1, sizeof(*engine));
	struct worker *first;

	if (!engine)
		return NULL;
	engine->catalog.config = config;
	bump_prepare(&engine->arena, PREPARED_BYTES);
	first = new_worker(engine, wire, now);
	if (first) {
		engine->membership = membership_new(&first->channel);
		engine->tree = tree_new(&first->channel, first->mailbox);
		engine->tracer = tracer_new(&first->channel);
	}
	if (engine->membership && engine->tree && engine->tracer)
		return engine;
	engine_free(engine);
	return NULL;
}

void engine_free(struct engine *engine)
{
	if (!engine)
		return;
	subscriber_destroy(&engine->subscriber, engine->workers->mailbox);
	bump_free(&engine->arena);
	catalog_clear(&engine->catalog);
	free(engine->tracer);
	free(engine->tree);
	free(engine->membership);
	for (int i = 0; i < engine->worker_count; i++)
		destroy_worker(&engine->workers[i]);
	free(engine);
}

struct worker *engine_add_worker(struct engine *engine, struct wire *wire)
{
	const struct channel *first = &engine->workers->channel;
	struct worker *worker = new_worker(engine, wire, first->now);

	if (worker) {
		worker->channel.nonce = first->nonce;
		worker->channel.path = first->path;
	}
	return worker;
}

void engine_spread_failure(struct engine *engine)
{
	const struct channel *failed = NULL;

	for (int i = 0; i < engine->worker_count && !failed; i++)
		if (engine->workers[i].channel.failure)
			failed = &engine->workers[i].channel;
	for (int i = 0; i < engine->worker_count && failed; i++)
		channel_fail(&engine->workers[i].channel, failed->failure, "%s", failed->cause);
}

bool engine_has_publication_due(const struct engine *engine)
{
	const struct channel *channel = &engine->workers->channel;

	return !channel->failure &&
	       (subscriber_has_publication(&engine->subscriber) ||
		(engine->subscriber.owes_receipt && channel->now >= engine->receipt_at));
}

/* The publisher is held back while bags are being redone, or it could keep them from ever ending.
 */
void engine_serve_publication(struct engine *engine)
{
	struct worker *first = engine->workers;

	if (subscriber_has_publication(&engine->subscriber))
		subscriber_apply(&engine->subscriber, &engine->catalog, first->requester->switched);
	engine->receipt_at = first->channel.now + RECEIPT_DELAY;
	for (int i = 0; i < engine->worker_count; i++)
		if (requester_is_catching_up(engine->workers[i].requester))
			return;
	if (engine->subscriber.owes_receipt)
		subscriber_send_receipt(&engine->subscriber, first->mailbox);
}
