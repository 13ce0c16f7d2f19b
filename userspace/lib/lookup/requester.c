// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <stdatomic.h>
#include <stdlib.h>

#include "requester.h"

/* One is planned while the other's answers arrive. More would only hold up other requests. */
#define BATCHES_OF_A_CLAIM 2
#define PREPARED_BYTES (512 << 10)

_Static_assert(LINE_FILLING + MOST_BATCHES <= UINT8_MAX, "a line's state names its batch");

struct requester *requester_new(struct channel *channel, struct catalog *catalog)
{
	struct requester *requester = calloc(1, sizeof(*requester));

	if (!requester)
		return NULL;
	requester->channel = channel;
	requester->catalog = catalog;
	requester->direct = direct_new(channel);
	requester->switched = switched_new(channel);
	TAILQ_INIT(&requester->claims);
	TAILQ_INIT(&requester->batches);
	TAILQ_INIT(&requester->free_batches);
	for (int i = 0; i < MOST_BATCHES; i++) {
		requester->pool[i] =
			(struct batch){ .channel = channel, .catalog = catalog, .number = i };
		TAILQ_INSERT_TAIL(&requester->free_batches, &requester->pool[i], link);
	}
	/* The first lookups would otherwise spend a tenth of their time on page faults. */
	for (int i = 0; i < BATCHES_OF_A_CLAIM; i++) {
		bump_prepare(&requester->pool[i].arena, PREPARED_BYTES / 4);
		bump_prepare(&requester->pool[i].scratch, PREPARED_BYTES);
	}
	if (requester->direct && requester->switched)
		return requester;
	requester_free(requester);
	return NULL;
}

void requester_free(struct requester *requester)
{
	if (!requester)
		return;
	for (int i = 0; i < MOST_BATCHES; i++) {
		bump_free(&requester->pool[i].arena);
		bump_free(&requester->pool[i].scratch);
	}
	free(requester->direct);
	free(requester->switched);
	free(requester);
}

void requester_claim(struct requester *requester, struct xg_request *request)
{
	struct claim *claim = &request->claims[requester->channel->number];

	*claim = (struct claim){ .request = request };
	TAILQ_INSERT_TAIL(&requester->claims, claim, link);
}

static void release_if_over(struct requester *requester, struct claim *claim)
{
	int waiter = claim->request->channel;

	if (!claim->exhausted || claim->open_batches || !request_release(claim->request))
		return;
	channel_tell(requester->channel, waiter);
	/* An operation may be waiting for a table's last lookup. */
	if (!SLIST_EMPTY(&requester->catalog->closed))
		channel_tell(requester->channel, 0);
}

static void close_batch(struct requester *requester, struct batch *batch)
{
	TAILQ_REMOVE(&requester->batches, batch, link);
	TAILQ_INSERT_HEAD(&requester->free_batches, batch, link);
	batch->claim->open_batches--;
	release_if_over(requester, batch->claim);
}

/* The batches take turns, so a large request doesn't hold up a small one. */
static uint64_t send_what_fits(struct requester *requester)
{
	bool switching = switched_begin_sending(requester->switched), sent = true;
	struct batch *batch;

	while (sent) {
		sent = false;
		TAILQ_FOREACH(batch, &requester->batches, link) {
			sent |= direct_send_turn(requester->direct, batch);
			sent |= switching && switched_send_turn(requester->switched, batch);
		}
	}
	/* Whichever has just been served goes last the next time. */
	batch = TAILQ_FIRST(&requester->batches);
	if (batch) {
		TAILQ_REMOVE(&requester->batches, batch, link);
		TAILQ_INSERT_TAIL(&requester->batches, batch, link);
	}
	return switched_end_sending(requester->switched);
}

/* Returns whether the batch is still open. Its own rows are pooled while the frames travel. */
static bool start_pass(struct requester *requester, struct batch *batch, bool planned)
{
	struct wire *wire = requester->channel->wire;

	if (!planned || !direct_plan(requester->direct, batch)) {
		batch->claim->request->out_of_memory = true;
		batch_abandon(batch);
		close_batch(requester, batch);
		return false;
	}
	switched_plan(batch);
	if (batch->pending) {
		send_what_fits(requester);
		wire->flush(wire);
	}
	batch_pool_locally(batch);
	return true;
}

static void advance(struct requester *requester, struct batch *batch)
{
	while (!batch->pending) {
		bool more, planned = batch_conclude_pass(batch, &more);

		if (planned && !more) {
			close_batch(requester, batch);
			return;
		}
		if (!start_pass(requester, batch, planned))
			return;
	}
}

static void open_batch(struct requester *requester, struct claim *claim)
{
	struct batch *batch = TAILQ_FIRST(&requester->free_batches);
	struct xg_request *request = claim->request;
	size_t index = atomic_fetch_add(&request->next_batch, 1);

	claim->exhausted = index + 1 >= request->batch_count;
	TAILQ_REMOVE(&requester->claims, claim, link);
	if (!claim->exhausted)
		TAILQ_INSERT_TAIL(&requester->claims, claim, link);
	if (index >= request->batch_count) {
		release_if_over(requester, claim);
		return;
	}
	TAILQ_REMOVE(&requester->free_batches, batch, link);
	TAILQ_INSERT_HEAD(&requester->batches, batch, link);
	claim->open_batches++;
	batch->claim = claim;
	batch->may_switch = switched_admit_batch(requester->switched);
	if (start_pass(requester, batch, batch_open(batch, request, index)))
		advance(requester, batch);
}

static struct claim *claim_with_room(const struct requester *requester)
{
	struct claim *claim;

	if (TAILQ_EMPTY(&requester->free_batches))
		return NULL;
	TAILQ_FOREACH(claim, &requester->claims, link)
		if (claim->open_batches < BATCHES_OF_A_CLAIM)
			break;
	return claim;
}

static struct batch *answered_batch(const struct requester *requester)
{
	struct batch *batch;

	TAILQ_FOREACH(batch, &requester->batches, link)
		if (!batch->pending)
			break;
	return batch;
}

/* It opens one batch at most, so that planning doesn't keep the rank from answering its peers. */
uint64_t requester_tick(struct requester *requester)
{
	struct claim *claim;
	struct batch *batch;
	uint64_t next;

	if (TAILQ_EMPTY(&requester->batches) && TAILQ_EMPTY(&requester->claims))
		return NEVER;
	DEFAULT_FLOAT_MODE;

	while ((batch = answered_batch(requester)))
		advance(requester, batch);
	claim = claim_with_room(requester);
	if (claim)
		open_batch(requester, claim);
	next = send_what_fits(requester);
	next = min(next, direct_watch(requester->direct));
	return answered_batch(requester) || claim_with_room(requester) ? requester->channel->now
								       : next;
}

bool requester_is_catching_up(const struct requester *requester)
{
	const struct batch *batch;

	TAILQ_FOREACH(batch, &requester->batches, link)
		if (batch->met_publication || batch->stale)
			return true;
	return false;
}

void requester_list_awaited(const struct requester *requester, struct rank_set *ranks)
{
	direct_list_awaited(requester->direct, ranks);
	switched_list_awaited(requester->switched, ranks);
}
