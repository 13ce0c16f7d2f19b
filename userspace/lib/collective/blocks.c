// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Summing loads a host's link outwards, and fetching the sums loads it inwards, so the two overlap:
 * the ranks keep telling each other how many slices all of them have summed.
 */
#include <errno.h>
#include <string.h>

#include "blocks.h"

/* Enough in flight to keep a link busy, and little enough to keep its queue short. */
#define SLICE_ROWS 192
#define FEWEST_SLICE_BLOCKS 5
#define SLICES_IN_FLIGHT 3

struct lane {
	struct xg_request *requests[SLICES_IN_FLIGHT];
	size_t started;
	size_t finished;
};

struct pipeline {
	struct xg_job *job;
	const struct block_plan *plan;
	size_t slice_blocks;
	size_t slices;
	size_t summed_by_all;
	bool reporting;
	struct lane sums;
	struct lane copies;
};

/* Bag i is block first + i of `sources` ranks, from `source` up. */
static int add_blocks(struct xg_request *request, struct xg_table *table, size_t first,
		      size_t count, int source, int sources, char *out)
{
	int size = table->engine->config.size;
	struct bags bags = {
		.table = table,
		.count = count,
		.id_count = count * sources,
		.out = (float *)out,
		.stride = SEGMENT_LANES,
	};
	struct bag_arrays arrays;

	if (bags_allocate(&bags, &arrays, false))
		return -ENOMEM;
	for (size_t i = 0; i < count; i++) {
		for (int rank = 0; rank < sources; rank++)
			arrays.ids[i * sources + rank] =
				(int64_t)((first + i) * size + source + rank);
		arrays.offsets[i + 1] = (int64_t)((i + 1) * sources);
	}
	return request_add(request, &bags, GATHER_NONE);
}

/* How many of a run of blocks fall in a slice. */
static size_t blocks_in_slice(const struct pipeline *pipeline, size_t blocks, size_t first)
{
	return earlier(blocks - earlier(blocks, first), pipeline->slice_blocks);
}

static int ask_for_sums(const struct pipeline *pipeline, struct xg_request *request, size_t first)
{
	const struct block_plan *plan = pipeline->plan;
	size_t count = blocks_in_slice(pipeline, plan->share_blocks, first);

	if (!count)
		return 0;
	return add_blocks(request, plan->terms, plan->share_first + first, count, 0,
			  xg_world_size(pipeline->job), plan->share + first * BLOCK_BYTES);
}

static int ask_for_copies(const struct pipeline *pipeline, struct xg_request *request, size_t first)
{
	const struct block_plan *plan = pipeline->plan;
	int err = 0;

	for (int rank = 0; rank < xg_world_size(pipeline->job) && !err; rank++) {
		struct part *part = &plan->parts[rank];
		size_t whole = blocks_in_slice(pipeline, part->bytes / BLOCK_BYTES, first);
		size_t count = blocks_in_slice(pipeline, blocks_in(part->bytes), first);

		if (rank == xg_rank(pipeline->job))
			continue;
		if (whole)
			err = add_blocks(request, plan->results, first, whole, rank, 1,
					 part->data + first * BLOCK_BYTES);
		if (count > whole && !err)
			err = add_blocks(request, plan->results, first + whole, 1, rank, 1,
					 part->last);
	}
	return err;
}

static bool oldest_done(const struct lane *lane)
{
	return lane->finished < lane->started &&
	       request_done(lane->requests[lane->finished % SLICES_IN_FLIGHT]);
}

static void finish_oldest(struct lane *lane)
{
	request_close(lane->requests[lane->finished++ % SLICES_IN_FLIGHT]);
}

static void advance(struct pipeline *pipeline, struct lane *lane, size_t limit,
		    int (*ask)(const struct pipeline *pipeline, struct xg_request *request,
			       size_t first))
{
	struct xg_job *job = pipeline->job;

	while (oldest_done(lane))
		finish_oldest(lane);
	while (lane->started < earlier(limit, lane->finished + SLICES_IN_FLIGHT)) {
		struct xg_request *request = request_new(2UL * xg_world_size(job));

		if (!request || ask(pipeline, request, lane->started * pipeline->slice_blocks)) {
			request_close(request);
			engine_fail(job->engine, -ENOMEM, "out of memory");
			return;
		}
		job_submit(job, request);
		lane->requests[lane->started++ % SLICES_IN_FLIGHT] = request;
	}
}

/* All ranks see the same results, so they make the same number of these calls. */
static void report_progress(struct pipeline *pipeline)
{
	struct life *life = pipeline->job->engine->life;
	struct life_data data;

	if (pipeline->reporting && !life_busy(life) && life_result(life)) {
		pipeline->summed_by_all = pipeline->slices - life_result(life)->meeting.largest;
		pipeline->reporting = false;
	}
	if (pipeline->reporting || pipeline->sums.finished <= pipeline->summed_by_all)
		return;
	data.bytes = MEETING_HEAD;
	data.meeting = (struct meeting){ .largest = pipeline->slices - pipeline->sums.finished };
	life_call(life, CALL_MEET, &data);
	pipeline->reporting = true;
}

static bool has_news(const void *subject)
{
	const struct pipeline *pipeline = subject;
	const struct engine *engine = pipeline->job->engine;

	return engine->failure || oldest_done(&pipeline->sums) || oldest_done(&pipeline->copies) ||
	       (pipeline->reporting && !life_busy(engine->life));
}

static void size_slices(struct pipeline *pipeline)
{
	size_t longest = 0, senders = 0;

	for (int rank = 0; rank < xg_world_size(pipeline->job); rank++) {
		longest = later(longest, blocks_in(pipeline->plan->parts[rank].bytes));
		senders += pipeline->plan->parts[rank].bytes != 0;
	}
	pipeline->slice_blocks = later(SLICE_ROWS / later(senders, 1), FEWEST_SLICE_BLOCKS);
	pipeline->slices = (longest + pipeline->slice_blocks - 1) / pipeline->slice_blocks;
	pipeline->summed_by_all = pipeline->plan->terms ? 0 : pipeline->slices;
}

int blocks_move(struct xg_job *job, const struct block_plan *plan)
{
	struct pipeline pipeline = { .job = job, .plan = plan };
	int err;

	size_slices(&pipeline);
	job_enter(job);
	while (!job->engine->failure) {
		advance(&pipeline, &pipeline.sums, plan->terms ? pipeline.slices : 0, ask_for_sums);
		report_progress(&pipeline);
		advance(&pipeline, &pipeline.copies, pipeline.summed_by_all, ask_for_copies);
		if (pipeline.copies.finished == pipeline.slices)
			break;
		job_kick(job);
		job_drive(job, has_news, &pipeline);
	}
	err = job->engine->failure ? job_settle(job) : 0;
	job_exit(job);
	while (pipeline.sums.finished < pipeline.sums.started)
		finish_oldest(&pipeline.sums);
	while (pipeline.copies.finished < pipeline.copies.started)
		finish_oldest(&pipeline.copies);
	for (int rank = 0; rank < xg_world_size(job) && !err; rank++) {
		struct part *part = &plan->parts[rank];
		size_t rest = part->bytes % BLOCK_BYTES;

		if (rest && rank != xg_rank(job))
			memcpy(part->data + part->bytes - rest, part->last, rest);
	}
	return err;
}
