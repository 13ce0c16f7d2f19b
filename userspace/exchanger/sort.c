// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* xg_sort(). Every choice depends only on the survey, so all ranks choose the same way. */
#include "sort.h"

#include <errno.h>
#include <stdlib.h>

#include "common/error.h"
#include "exchanger.h"

static void reserve(struct sort *sort)
{
	for (unsigned int thread = 0; thread < sort->threads; thread++)
		sorter_init(&sort->sorters[thread], sort->passes, sort->opts.value_bytes,
			    &sort->arena);
	if (histogram_suffices(sort)) {
		histogram_reserve(sort);
		return;
	}
	buckets_reserve(sort);
	exchange_reserve(sort);
}

static int sort_reserved(struct sort *sort)
{
	if (histogram_suffices(sort))
		return histogram_sort(sort);
	if (sort->ranks > 1 || sort->total > sort->sorters->capacity)
		return buckets_fill(sort) ?: exchange_records(sort);
	local_sort(sort->sorters, sort->records, sort->records, sort->total, sort->span.base);
	return 0;
}

/*
 * The ranks spend no round trip on asking whether all have their memory. One that hasn't refuses
 * the sum of the first histogram, before which no rank writes to the caller's arrays.
 */
static int sort_surveyed(struct sort *sort)
{
	int err;

	/* If there are no keys, or all are equal, they are already in order. */
	if (!sort->span.extent)
		return 0;
	reserve(sort);
	if (!arena_map(&sort->arena)) {
		reserve(sort);
		err = sort_reserved(sort);
	} else {
		err = xg_allreduce(sort->job, NULL, NULL, 1, XG_INT64);
	}
	if (err != -EINVAL || sort->summed)
		/* -ENOMEM tells the caller that the arrays are unchanged, which may not hold. */
		return err == -ENOMEM ? -ENOBUFS : err;
	if (!sort->arena.memory)
		error_describe("out of memory for %zu MB of scratch space", sort->arena.used >> 20);
	return survey_agree(sort, !sort->arena.memory, -ENOMEM) ?: err;
}

int exchanger_sort(struct xg_job *job, const struct xg_sort_opts *opts, uint64_t link_rate)
{
	struct sort sort = { .job = job,
			     .rank = xg_rank(job),
			     .ranks = xg_world_size(job),
			     .link_rate = link_rate };
	struct survey surveys[sort.ranks];
	uint64_t borders[sort.ranks + 1];
	int err;

	sort.surveys = surveys;
	sort.borders = borders;
	err = survey_take(&sort, opts) ?: sort_surveyed(&sort);
	survey_restore(&sort);
	free(sort.tally);
	arena_free(&sort.arena);
	return err;
}
