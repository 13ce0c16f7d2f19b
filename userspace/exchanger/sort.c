// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* xg_sort(). Every choice depends only on the survey, so all ranks choose the same way. */
#include "sort.h"

#include <errno.h>
#include <stdlib.h>

#include "exchanger.h"

static void reserve(struct sort *sort)
{
	sorter_init(&sort->sorter, sort->passes, sort->simd, sort->opts.value_bytes, &sort->arena);
	if (histogram_suffices(sort)) {
		histogram_reserve(sort);
		return;
	}
	split_reserve(sort);
	exchange_reserve(sort);
	sort->spare.keys = arena_take(&sort->arena, sort->opts.count, sort->passes->key_bytes);
	sort->spare.values = arena_take(&sort->arena, sort->opts.count, sort->opts.value_bytes);
}

static int sort_reserved(struct sort *sort)
{
	if (histogram_suffices(sort))
		return histogram_sort(sort);
	if (sort->ranks > 1)
		return split_records(sort) ?: exchange_records(sort);
	local_sort(&sort->sorter, sort->records, sort->spare, sort->opts.count, sort->span);
	return 0;
}

static int sort_surveyed(struct sort *sort)
{
	int err;

	/* If there are no keys, or all are equal, they are already in order. */
	if (!sort->extent)
		return 0;
	reserve(sort);
	err = survey_agree(sort, arena_map(&sort->arena), -ENOMEM);
	if (err)
		return err;
	reserve(sort);
	err = sort_reserved(sort);
	/* -ENOMEM tells the caller that the arrays are unchanged, which no longer holds. */
	return err == -ENOMEM ? -ENOBUFS : err;
}

int exchanger_sort(struct xg_job *job, const struct xg_sort_opts *opts)
{
	struct sort sort = { .job = job, .rank = xg_rank(job), .ranks = xg_world_size(job) };
	struct survey surveys[sort.ranks];
	int err;

	sort.surveys = surveys;
	err = survey_take(&sort, opts) ?: sort_surveyed(&sort);
	if (sort.converted)
		sort.passes->to_floats(sort.records.keys, sort.opts.count);
	free(sort.tally);
	arena_free(&sort.arena);
	return err;
}
