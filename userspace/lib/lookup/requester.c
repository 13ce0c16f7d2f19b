// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Keeps the window full. */
#include <stdlib.h>

#include "requester.h"

/* Ids between two looks at the network, so that work on local rows doesn't starve the peers. */
#define IDS_PER_TICK 65536

#define FRAME_ROWS 5.0 /* full vectors */
#define EFFICIENT_ROWS 4096
#define MOST_ROWS 16384

struct requester *requester_new(struct channel *channel)
{
	struct requester *requester =
		calloc(1, sizeof(*requester) + channel->config->size * sizeof(*requester->staged));

	if (!requester)
		return NULL;
	requester->channel = channel;
	requester->frame_room =
		channel->body_limit - sizeof(struct xg_get) - sizeof(struct xg_section);
	window_init(&requester->window, &channel->path, FRAME_ROWS, EFFICIENT_ROWS / FRAME_ROWS,
		    MOST_ROWS / FRAME_ROWS);
	TAILQ_INIT(&requester->requests);
	TAILQ_INIT(&requester->ready_tasks);
	TAILQ_INIT(&requester->free_tasks);
	TAILQ_INIT(&requester->retries);
	TAILQ_INIT(&requester->bursts);
	TAILQ_INIT(&requester->free_bursts);
	for (int i = 0; i < XG_SLOTS; i++) {
		TAILQ_INSERT_TAIL(&requester->free_tasks, &requester->tasks[i], link);
		TAILQ_INSERT_TAIL(&requester->free_bursts, &requester->burst_pool[i], link);
	}
	return requester;
}

void requester_submit(struct requester *requester, struct xg_request *request)
{
	for (size_t i = 0; i < request->count; i++)
		request->lookups[i].asked.table->open_lookups++;
	if (request->count)
		TAILQ_INSERT_TAIL(&requester->requests, request, link);
	else
		requester_settle(request);
}

void requester_settle(struct xg_request *request)
{
	if (request->lookup < request->count || request->open_tasks)
		return;
	for (size_t i = 0; i < request->count; i++)
		request->lookups[i].asked.table->open_lookups--;
	request->done = true;
}

void requester_list_awaited(const struct requester *requester, struct rank_set *ranks)
{
	for (size_t i = 0; i < XG_OPEN_REQUESTS; i++)
		if (requester->sent[i].burst)
			rank_set_add(ranks, requester->sent[i].owner);
}

static bool may_send(const struct requester *requester)
{
	return requester->window.in_flight < window_limit(&requester->window) &&
	       burst_has_room(requester);
}

/* Like ones together, since slots that differ in table or flags can't share a frame. */
static void send_retries(struct requester *requester)
{
	while (!TAILQ_EMPTY(&requester->retries) && may_send(requester)) {
		struct slot *slot = TAILQ_FIRST(&requester->retries), *next;
		struct segment segment = slot->task->segment;
		uint8_t flags = slot->flags;

		for (; slot && may_send(requester); slot = next) {
			next = TAILQ_NEXT(slot, link);
			if (slot->flags != flags || slot->task->segment.table != segment.table ||
			    slot->task->segment.pool != segment.pool)
				continue;
			TAILQ_REMOVE(&requester->retries, slot, link);
			burst_add(requester, slot);
		}
	}
}

/* Returns whether it stopped only for want of time. */
static bool send_new_slots(struct requester *requester)
{
	int64_t budget = IDS_PER_TICK;
	struct slot *slot;

	while (may_send(requester) && (slot = task_next_slot(requester, &budget)))
		burst_add(requester, slot);
	return budget <= 0;
}

uint64_t requester_tick(struct requester *requester)
{
	bool half_empty, more = false;
	DEFAULT_FLOAT_MODE;

	recover_lost_slots(requester);
	if (requester->channel->now < requester->paused_until)
		return min(recover_watch(requester), requester->paused_until);
	/* Topping up slot by slot would send nearly empty frames. */
	half_empty = requester->window.in_flight <= window_limit(&requester->window) / 2;
	if (half_empty)
		send_retries(requester);
	if (half_empty && requester->busy_slots <= XG_SLOTS / 2)
		more = send_new_slots(requester);
	burst_send(requester);
	return min(recover_watch(requester), more ? requester->channel->now : NEVER);
}
