// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * xg_update(). The ranks' gradients form a scratch table. Each owner learns which of them are for
 * its rows, and looks those up as bags. As in any lookup a retry is harmless, so each counts
 * exactly once.
 */
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/options.h"
#include "gradients.h"
#include "lib/lookup/group.h"
#include "revision.h"

/* With this many ids to a gradient, other owners are likely to ask for it too. */
#define IDS_WORTH_CACHING 2
#define ROWS_AHEAD 8 /* of the one being stepped, to prefetch */

struct pairing {
	uint32_t shard_row;
	uint32_t gradient; /* a row of the scratch table */
};

struct update {
	struct revision revision;
	const struct xg_bags *lookups;
	size_t count;
	const struct xg_optimiser *given;
	struct xg_optimiser optimiser;
	struct gradients gradients;
	/* The rows of the shard that have gradients, and for each the bag and the sum of those. */
	struct distinct rows;
	struct bags sums;
};

static struct update *update_of(struct operation *op)
{
	return container_of(op, struct update, revision.op);
}

static int check_optimiser(struct xg_optimiser *optimiser, const struct xg_optimiser *given,
			   struct revision *revision)
{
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
	operation_describe(&revision->op, ", %s with rate %.9g and epsilon %.9g",
			   optimiser->rule == XG_RULE_SGD ? "SGD" : "Adagrad", optimiser->rate,
			   optimiser->epsilon);
	return 0;
}

static int offer_gradients(struct update *update)
{
	const struct gradients *gradients = &update->gradients;
	struct revision *revision = &update->revision;
	const struct job_config *config = revision->op.config;
	const struct xg_table *table = revision->table;
	struct xg_table_opts opts = {
		.rows = max_table_rows(table->dim),
		.dim = table->dim,
		.precision = table->precision,
		.shard = gradients->matrix,
	};
	int err = revision_address(revision, gradients->ids, gradients->id_count);

	if (err)
		return err;
	for (size_t i = 0; i < gradients->id_count; i++)
		((struct pairing *)revision_message(revision, i))->gradient =
			gradients->row_of[i] * config->size + config->rank;
	revision->scratch = operation_new_scratch(&revision->op, &opts, gradients->rows, 0);
	if (!revision->scratch)
		return -ENOMEM;
	revision->scratch->request_flags =
		gradients->id_count >= IDS_WORTH_CACHING * gradients->rows ? XG_FLAG_STREAM
									   : XG_FLAG_UNCACHED;
	table_measure(revision->scratch);
	return 0;
}

#define FOR_EACH_PAIRING(pairing, revision, rank)                                               \
	for (const struct pairing *                                                             \
		     pairing = revision_inbox(revision, rank).iov_base,                         \
		    *end = pairing + revision_inbox(revision, rank).iov_len / sizeof(*pairing); \
	     pairing < end; pairing++)

/* Makes a bag of gradients for each row. The ids first hold the rows, in the order of arrival. */
static int group_by_row(struct update *update)
{
	const struct revision *revision = &update->revision;
	int size = revision->op.config->size;
	struct bags *bags = &update->sums;
	struct bag_arrays arrays;
	size_t at = 0;

	for (int rank = 0; rank < size; rank++)
		bags->id_count += revision_inbox(revision, rank).iov_len / sizeof(struct pairing);
	bags->count = bags->id_count;
	if (bags_allocate(bags, &arrays, false))
		return -ENOMEM;
	for (int rank = 0; rank < size; rank++)
		FOR_EACH_PAIRING(pairing, revision, rank)
			arrays.ids[at++] = pairing->shard_row;
	if (distinct_find(&update->rows, arrays.ids, bags->id_count))
		return -ENOMEM;
	bags->count = update->rows.count;
	group_places(update->rows.index, bags->id_count, arrays.offsets, bags->count);
	at = 0;
	for (int rank = 0; rank < size; rank++)
		FOR_EACH_PAIRING(pairing, revision, rank)
			arrays.ids[update->rows.index[at++]] = pairing->gradient;
	return 0;
}

static int request_sums(struct update *update)
{
	struct xg_table *scratch = update->revision.scratch;
	struct bags *sums = &update->sums, borrowed;
	struct xg_request *request;

	*sums = (struct bags){ .table = scratch, .stride = scratch->dim };
	if (group_by_row(update))
		return -ENOMEM;
	sums->out = reallocarray(NULL, sums->count + 1, scratch->dim * sizeof(*sums->out));
	request = sums->out ? request_new(1) : NULL;
	if (!request)
		return error_set(-ENOMEM, "out of memory for the gradients of %zu rows",
				 sums->count);
	operation_look_up(&update->revision.op, request, false);
	borrowed = *sums;
	borrowed.storage = NULL;
	return request_add(request, &borrowed, request_gathering(&borrowed));
}

static void sum_gradients(struct operation *op)
{
	int err = request_sums(update_of(op));

	if (err)
		operation_fail_job(op, err);
	else
		revision_commit(op);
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

static int step_rows(struct revision *revision)
{
	struct update *update = update_of(&revision->op);
	const struct distinct *rows = &update->rows;
	struct xg_table *table = revision->table;
	struct segment first = { .table = table };
	DEFAULT_FLOAT_MODE;

	operation_close_request(&revision->op);
	for (size_t i = 0; i < rows->count; i++) {
		float *cells = update->sums.out + i * table->dim;

		if (i + ROWS_AHEAD < rows->count)
			segment_prefetch(first, segment_cells(first, rows->ids[i + ROWS_AHEAD]));
		step_row(&update->optimiser, table, rows->ids[i], cells);
		table_write_row(table, rows->ids[i], cells);
	}
	return 0;
}

static void compute_gradients(struct operation *op)
{
	struct update *update = update_of(op);
	int err = gradients_compute(&update->gradients, update->revision.table, op->request)
			  ?: offer_gradients(update);

	operation_close_request(op);
	if (err)
		operation_refuse(op, err);
	else
		revision_deliver(&update->revision);
}

static void begin(struct operation *op)
{
	struct update *update = update_of(op);
	struct revision *revision = &update->revision;
	struct xg_request *maxima = NULL;
	int err = revision_check_table(revision)
			  ?: check_optimiser(&update->optimiser, update->given, revision)
			  ?: gradients_prepare(&update->gradients, op->catalog, revision->table,
					       update->lookups, update->count, &maxima);

	if (err) {
		request_free(maxima);
		operation_refuse(op, err);
	} else if (maxima) {
		operation_look_up(op, maxima, false);
		operation_then(op, compute_gradients);
	} else {
		compute_gradients(op);
	}
}

static void release(struct operation *op)
{
	struct update *update = update_of(op);

	gradients_free(&update->gradients);
	distinct_free(&update->rows);
	free(update->sums.storage);
	free(update->sums.out);
	revision_free(&update->revision);
}

struct operation *update_new(struct xg_table *table, const struct xg_bags *lookups, size_t count,
			     const struct xg_optimiser *optimiser)
{
	struct update *update = operation_new(
		sizeof(*update), "the table or the optimiser of an update", begin, release);

	if (!update)
		return NULL;
	update->revision.table = table;
	update->revision.message_bytes = sizeof(struct pairing);
	update->revision.after_delivery = sum_gradients;
	update->revision.write = step_rows;
	update->lookups = lookups;
	update->count = count;
	update->given = optimiser;
	return &update->revision.op;
}
