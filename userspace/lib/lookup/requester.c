// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Keeps the window full. */
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "requester.h"

/* Ids between two looks at the network, so that work on local rows doesn't starve the peers. */
#define IDS_PER_TICK 65536

#define FIRST_WINDOW_ROWS 4096
#define MOST_WINDOW_ROWS 16384

struct requester *requester_new(struct engine *engine)
{
	struct requester *requester =
		calloc(1, sizeof(*requester) + engine->config.size * sizeof(*requester->staged));

	if (!requester)
		return NULL;
	requester->engine = engine;
	requester->frame_room = engine->body_limit - sizeof(struct xg_get);
	window_init(&requester->window, FIRST_WINDOW_ROWS, MOST_WINDOW_ROWS);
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

void requester_warm(struct requester *requester)
{
	size_t into_page = (uintptr_t)requester % getpagesize();

	madvise((char *)requester - into_page, into_page + sizeof(*requester), MADV_POPULATE_WRITE);
}

void requester_submit(struct requester *requester, struct xg_request *request)
{
	if (request_done(request))
		return;
	TAILQ_INSERT_TAIL(&requester->requests, request, link);
}

bool requester_idle(const struct requester *requester)
{
	return TAILQ_EMPTY(&requester->requests) && TAILQ_EMPTY(&requester->ready_tasks) &&
	       !requester->busy_slots;
}

static bool may_send(const struct requester *requester)
{
	return requester->rows_in_flight < window_limit(&requester->window) &&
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
	if (requester->engine->now < requester->paused_until)
		return earlier(recover_watch(requester), requester->paused_until);
	/* Topping up slot by slot would send nearly empty frames. */
	half_empty = requester->rows_in_flight <= window_limit(&requester->window) / 2;
	if (half_empty)
		send_retries(requester);
	if (half_empty && requester->busy_slots <= XG_SLOTS / 2)
		more = send_new_slots(requester);
	burst_send(requester);
	return earlier(recover_watch(requester), more ? requester->engine->now : NEVER);
}
