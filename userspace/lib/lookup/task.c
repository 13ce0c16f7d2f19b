// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Turns bags into tasks and slots, pools their local rows, and writes the results. */
#include <string.h>

#include "requester.h"

#define LOCAL_BATCH 32 /* rows prefetched before the first of them is needed */

static void start_task(struct requester *requester, struct task *task, enum xg_pool pool)
{
	task->segment.pool = pool;
	task->next_id = 0;
	pooled_clear(&task->pooled);
	TAILQ_INSERT_TAIL(&requester->ready_tasks, task, link);
}

static void finish_if_complete(struct requester *requester, struct task *task)
{
	if (task->open_slots || task->next_id < task->id_count)
		return;
	if (task->segment.pool == XG_POOL_SCALED) {
		pooled_mend(&task->pooled, task->segment, task->divisor, task->out,
			    task->scaled_lanes);
	} else if (!pooled_write(&task->pooled, task->segment, task->divisor, task->out)) {
		/* The sum is right in its finite columns. A second pass finds the others. */
		start_task(requester, task, XG_POOL_SCALED);
		return;
	}
	task->request->open_tasks--;
	requester_settle(task->request);
	TAILQ_INSERT_HEAD(&requester->free_tasks, task, link);
}

static void step_request(struct requester *requester, struct xg_request *request)
{
	const struct gather *lookup = &request->lookups[request->lookup];
	const struct bags *bags = request_bags(request);

	if (++request->segment < bags->table->segments)
		return;
	request->segment = 0;
	if (++request->bag < bags->count)
		return;
	request->bag = 0;
	request->in_rest = bags == &lookup->singles && lookup->rest.count;
	if (request->in_rest)
		return;
	requester->channel->stats.bags += lookup->asked.count;
	requester->channel->stats.rows += lookup->asked.id_count;
	if (++request->lookup == request->count)
		TAILQ_REMOVE(&requester->requests, request, link);
}

static void make_task(struct requester *requester, struct xg_request *request, struct task *task)
{
	const struct bags *bags = request_bags(request);

	task->request = request;
	task->request_flags = bags->request_flags ?: bags->table->request_flags;
	task->segment = (struct segment){ .table = bags->table, .index = request->segment };
	task->id_count = bag_length(bags, request->bag);
	task->divisor = bag_divisor(bags, request->bag);
	task->scaled_lanes = bag_scaled_lanes(bags, request->bag, request->segment);
	task->out =
		bags->out + request->bag * bags->stride + (size_t)request->segment * SEGMENT_LANES;
	if (task->id_count) {
		task->ids = bags->ids + bags->offsets[request->bag];
		request->open_tasks++;
		TAILQ_REMOVE(&requester->free_tasks, task, link);
		start_task(requester, task, bags->mode == XG_MODE_MAX ? XG_POOL_MAX : XG_POOL_SUM);
	} else {
		memset(task->out, 0, segment_width(task->segment) * sizeof(*task->out));
	}
	step_request(requester, request);
	requester_settle(request);
}

/* Goes through the task's ids until the slot or a batch of local rows is full. */
static size_t sort_ids(struct requester *requester, struct task *task, struct slot *slot)
{
	const struct job_config *config = requester->channel->config;
	uint32_t limit = min(requester->frame_room / ITEM_BYTES, XG_SLOT_ROWS);
	uint32_t size = config->size, rank = config->rank;
	uint32_t local_count = 0, count = slot->count;
	size_t first = task->next_id, at;
	const float *local[LOCAL_BATCH];

	for (at = first; at < task->id_count && count < limit && local_count < LOCAL_BATCH; at++) {
		uint32_t row = task->ids[at];

		if (row % size != rank) {
			slot->rows[count++] = row;
			continue;
		}
		local[local_count] = segment_cells(task->segment, row / size);
		segment_prefetch(task->segment, local[local_count++]);
	}
	if (local_count)
		pooled_add_rows(&task->pooled, task->segment, local, local_count);
	slot->count = count;
	task->next_id = at;
	return at - first;
}

/* The lowest, since a switch may have entries for only the first few. */
static struct slot *find_free_slot(struct requester *requester)
{
	for (size_t word = 0; word < XG_SLOTS / 64; word++)
		if (~requester->slot_busy[word])
			return &requester->slots[word * 64 +
						 __builtin_ctzll(~requester->slot_busy[word])];
	return NULL;
}

static void toggle_busy(struct requester *requester, const struct slot *slot)
{
	size_t index = slot - requester->slots;

	requester->slot_busy[index / 64] ^= 1ULL << index % 64;
}

static void take_slot(struct requester *requester, struct task *task, struct slot *slot)
{
	toggle_busy(requester, slot);
	requester->busy_slots++;
	requester->channel->stats.remote_rows += slot->count;
	task->open_slots++;
	slot->task = task;
	slot->attempts = 0;
	if (task->segment.pool != XG_POOL_SUM)
		slot->flags = XG_FLAG_BYPASS | (task->request_flags & XG_FLAG_UNCACHED);
	else
		slot->flags = requester->channel->config->per_row ? XG_FLAG_BYPASS | XG_FLAG_PER_ROW
								  : task->request_flags;
}

/* Returns whether any of the rows that it went through are remote. */
static bool fill_slot(struct requester *requester, struct task *task, struct slot *slot,
		      int64_t *budget)
{
	size_t seen;

	slot->count = 0;
	do {
		seen = sort_ids(requester, task, slot);
		*budget -= (int64_t)seen;
	} while (seen && *budget > 0 && task->next_id < task->id_count);
	if (slot->count)
		take_slot(requester, task, slot);
	if (task->next_id == task->id_count) {
		TAILQ_REMOVE(&requester->ready_tasks, task, link);
		finish_if_complete(requester, task);
	}
	return slot->count;
}

struct slot *task_next_slot(struct requester *requester, int64_t *budget)
{
	struct slot *slot = find_free_slot(requester);

	while (slot && *budget > 0) {
		struct task *task = TAILQ_FIRST(&requester->ready_tasks);
		struct xg_request *request = TAILQ_FIRST(&requester->requests);

		if (task && fill_slot(requester, task, slot, budget))
			return slot;
		if (task)
			continue;
		if (!request)
			break;
		/* With none ready, every task in use holds a slot, so one is free. */
		make_task(requester, request, TAILQ_FIRST(&requester->free_tasks));
		--*budget;
	}
	return NULL;
}

void slot_conclude(struct requester *requester, struct slot *slot)
{
	burst_remove(requester, slot);
	if (slot->count) {
		TAILQ_INSERT_TAIL(&requester->retries, slot, link);
		return;
	}
	toggle_busy(requester, slot);
	requester->busy_slots--;
	slot->task->open_slots--;
	finish_if_complete(requester, slot->task);
}
