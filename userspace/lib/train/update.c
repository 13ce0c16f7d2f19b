// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * xg_update(). The ranks' gradients form a scratch table. Each owner learns which of them touched
 * its rows, and looks those up as bags. As in any lookup a retry is harmless, so each counts
 * exactly once.
 */
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/options.h"
#include "gradients.h"
#include "revision.h"

/* With this many ids to a gradient, other owners are likely to ask for it too. */
#define IDS_WORTH_CACHING 2
#define ROWS_AHEAD 8 /* of the one being stepped, to prefetch */

struct touch {
	uint32_t shard_row;
	uint32_t gradient; /* a row of the scratch table */
};

/* For each row of the shard that was touched, the sum of its gradients. */
struct touched {
	struct distinct rows;
	struct bags bags;
};

static int check_optimiser(struct xg_optimiser *optimiser, const struct xg_optimiser *given,
			   struct revision *revision)
{
	uint64_t settings;
	int err = OPTIONS_COPY(optimiser, given, state);

	if (err)
		return err;
	if ((unsigned int)optimiser->rule > XG_RULE_ROWWISE_ADAGRAD)
		return error_set(-EINVAL, "there is no rule %d", optimiser->rule);
	if (!isfinite(optimiser->rate) || !isfinite(optimiser->epsilon) || optimiser->epsilon < 0)
		return error_set(-EINVAL,
				 "the rate and epsilon must be finite, and epsilon not negative");
	if (optimiser->rule == XG_RULE_ROWWISE_ADAGRAD && !optimiser->state &&
	    revision->table->shard_rows)
		return error_set(-EINVAL, "Adagrad needs a state for each row");
	memcpy(&settings, (float[]){ optimiser->rate, optimiser->epsilon }, sizeof(settings));
	terms_add(&revision->terms, optimiser->rule);
	terms_add(&revision->terms, settings);
	return 0;
}

static struct xg_table *offer_gradients(struct revision *revision,
					const struct gradients *gradients)
{
	const struct xg_table *table = revision->table;
	struct xg_table_opts opts = {
		.rows = (1ULL << 32) / table->segments,
		.dim = table->dim,
		.precision = table->precision,
		.shard = gradients->matrix,
	};
	struct xg_job *job = revision->job;
	struct xg_table *scratch;

	if (!revision_address(revision, gradients->ids, gradients->id_count, sizeof(struct touch)))
		return NULL;
	for (size_t i = 0; i < gradients->id_count; i++)
		((struct touch *)revision_message(revision, i, sizeof(struct touch)))->gradient =
			gradients->row_of[i] * xg_world_size(job) + xg_rank(job);
	scratch = scratch_table_open(job, &opts, gradients->rows, 0);
	if (!scratch) {
		revision->terms.refusal = -ENOMEM;
		return NULL;
	}
	scratch->request_flags = gradients->id_count >= IDS_WORTH_CACHING * gradients->rows
					 ? XG_FLAG_STREAM
					 : XG_FLAG_UNCACHED;
	table_measure(scratch);
	return scratch;
}

/* Makes a bag of gradients for each row. The ids first hold the rows, in the order of arrival. */
static int sort_touches(struct touched *touched, const struct revision *revision)
{
	int size = xg_world_size(revision->job);
	struct bags *bags = &touched->bags;
	struct bag_arrays arrays;
	size_t at = 0;

	for (int rank = 0; rank < size; rank++)
		bags->id_count += revision->receive[rank].iov_len / sizeof(struct touch);
	bags->count = bags->id_count;
	if (bags_allocate(bags, &arrays, false))
		return -ENOMEM;
	for (int rank = 0; rank < size; rank++)
		for (size_t i = 0; i < revision->receive[rank].iov_len / sizeof(struct touch); i++)
			arrays.ids[at++] =
				((const struct touch *)revision->receive[rank].iov_base)[i]
					.shard_row;
	if (distinct_find(&touched->rows, arrays.ids, bags->id_count))
		return -ENOMEM;
	bags->count = touched->rows.count;
	group_places(touched->rows.index, bags->id_count, arrays.offsets, bags->count);
	at = 0;
	for (int rank = 0; rank < size; rank++)
		for (size_t i = 0; i < revision->receive[rank].iov_len / sizeof(struct touch); i++)
			arrays.ids[touched->rows.index[at++]] =
				((const struct touch *)revision->receive[rank].iov_base)[i]
					.gradient;
	return 0;
}

static int sum_gradients(struct touched *touched, const struct revision *revision,
			 struct xg_table *scratch)
{
	struct bags *bags = &touched->bags;
	struct xg_job *job = revision->job;

	*bags = (struct bags){ .table = scratch, .stride = scratch->dim };
	if (sort_touches(touched, revision))
		return -ENOMEM;
	bags->out = reallocarray(NULL, bags->count + 1, scratch->dim * sizeof(*bags->out));
	if (!bags->out)
		return error_set(-ENOMEM, "out of memory for the gradients of %zu rows",
				 bags->count);
	return job_look_up(job, bags, request_gathering(bags));
}

/* Turns a row's gradient into its new cells. */
VECTORISED static void step_row(const struct xg_optimiser *optimiser, const struct xg_table *table,
				uint64_t row, float *restrict gradient)
{
	const float *restrict cells = table->shard + row * table->dim;
	float rate = optimiser->rate;
	uint32_t dim = table->dim;

	if (optimiser->rule == XG_RULE_ROWWISE_ADAGRAD) {
		double squares = 0;
		float divisor;

		for (uint32_t j = 0; j < dim; j++)
			squares += (double)gradient[j] * gradient[j];
		optimiser->state[row] += (float)(squares / dim);
		divisor = sqrtf(optimiser->state[row]) + optimiser->epsilon;
		rate = divisor == 0 ? 0 : rate / divisor;
	}
	for (uint32_t j = 0; j < dim; j++)
		gradient[j] = cells[j] - rate * gradient[j];
}

static int step_rows(struct revision *revision, struct xg_table *scratch,
		     const struct xg_optimiser *optimiser)
{
	struct xg_table *table = revision->table;
	struct segment first = { .table = table };
	struct touched touched = {};
	int err = sum_gradients(&touched, revision, scratch);

	/* The others are past the point of no return. */
	if (err)
		err = job_fail(revision->job, err);
	else
		revision_open_table(revision);
	for (size_t i = 0; !err && i < touched.rows.count; i++) {
		float *cells = touched.bags.out + i * table->dim;

		if (i + ROWS_AHEAD < touched.rows.count)
			segment_prefetch(first,
					 segment_cells(first, touched.rows.ids[i + ROWS_AHEAD]));
		step_row(optimiser, table, touched.rows.ids[i], cells);
		table_write_row(table, touched.rows.ids[i], cells);
	}
	distinct_free(&touched.rows);
	free(touched.bags.storage);
	free(touched.bags.out);
	return err;
}

int xg_update(struct xg_job *job, struct xg_table *table, const struct xg_bags *lookups,
	      size_t count, const struct xg_optimiser *given)
{
	struct xg_optimiser optimiser = {};
	struct gradients gradients = {};
	struct xg_table *scratch = NULL;
	struct revision revision;
	int err;
	DEFAULT_FLOAT_MODE;

	revision_begin(&revision, job, table, "the table or the optimiser of an update");
	err = revision.terms.refusal ?: check_optimiser(&optimiser, given, &revision)
			?: gradients_collect(&gradients, job, table, lookups, count);
	revision.terms.refusal = err;
	if (!err)
		scratch = offer_gradients(&revision, &gradients);
	err = revision_deliver(&revision, scratch, sizeof(struct touch));
	if (!err && scratch)
		err = step_rows(&revision, scratch, &optimiser);
	err = revision_end(&revision, err);
	scratch_table_close(job, scratch);
	gradients_free(&gradients);
	return err;
}
