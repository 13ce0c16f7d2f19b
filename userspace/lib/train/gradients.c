// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <errno.h>
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "gradients.h"

/* A touch crosses two links, and then comes back as an item. */
#define ITEMS_PER_TOUCH 3

/* The ids of a plain sum or mean share their bag's gradient. Others each have their own. */
static bool shares_rows(const struct bags *bags)
{
	return !bags->weights && bags->mode != XG_MODE_MAX;
}

static float *add_row(struct gradients *gradients, const struct bags *bags, size_t bag,
		      float factor)
{
	const float *restrict gradient = bags->gradient + bag * bags->stride;
	uint32_t dim = bags->table->dim;
	float *restrict row = gradients->matrix + gradients->rows++ * dim;

	for (uint32_t j = 0; j < dim; j++)
		row[j] = gradient[j] * factor;
	return row;
}

static void add_id(struct gradients *gradients, int64_t id)
{
	gradients->ids[gradients->id_count] = id;
	gradients->row_of[gradients->id_count++] = gradients->rows - 1;
}

static void add_sums(struct gradients *gradients, const struct bags *bags)
{
	for (size_t bag = 0; bag < bags->count; bag++) {
		int64_t first = bags->offsets[bag], end = bags->offsets[bag + 1];

		if (first < end && !bags->weights)
			add_row(gradients, bags, bag,
				bags->mode == XG_MODE_MEAN ? 1 / (float)(end - first) : 1);
		for (int64_t at = first; at < end; at++) {
			if (bags->weights)
				add_row(gradients, bags, bag, bags->weights[at]);
			add_id(gradients, bags->ids[at]);
		}
	}
}

/* Each column's gradient goes to the first row that holds its maximum. */
static void add_maxima_of_bag(struct gradients *gradients, const struct gather *gather, size_t bag)
{
	const struct bags *bags = &gather->asked;
	int64_t first = bags->offsets[bag], end = bags->offsets[bag + 1];
	size_t dim = bags->table->dim;
	float *rows = gradients->matrix + gradients->rows * dim;

	memset(rows, 0, (end - first) * dim * sizeof(*rows));
	for (size_t j = 0; first < end && j < dim; j++) {
		int64_t best = first;

		for (int64_t at = first + 1; at < end && !isnan(gather_row(gather, best)[j]); at++)
			if (!(gather_row(gather, at)[j] <= gather_row(gather, best)[j]))
				best = at;
		rows[(best - first) * dim + j] = bags->gradient[bag * bags->stride + j];
	}
	for (int64_t at = first; at < end; at++) {
		gradients->rows++;
		add_id(gradients, bags->ids[at]);
	}
}

/* Once this many of a rank's gradients touch a row, their sum is cheaper to send than they are. */
static uint32_t touches_worth_a_sum(const struct xg_table *table)
{
	return max(items_per_vector(table) / ITEMS_PER_TOUCH, 2);
}

VECTORISED static void add_to_sum(double *restrict sum, const float *restrict row, uint32_t dim)
{
	for (uint32_t j = 0; j < dim; j++)
		sum[j] += row[j];
}

/* Returns false if a finite sum is too large for a float. Other ranks' may yet cancel it. */
VECTORISED static bool round_sum(float *restrict row, const double *restrict sum, uint32_t dim)
{
	uint32_t overflows = 0;

	for (uint32_t j = 0; j < dim; j++) {
		row[j] = (float)sum[j];
		overflows |= (fabs(sum[j]) > FLT_MAX) & (fabs(sum[j]) <= DBL_MAX);
	}
	return !overflows;
}

/* `places` has, for each distinct id, 0 or one more than its place in the sums. */
static void replace_by_sums(struct gradients *gradients, const struct distinct *distinct,
			    uint32_t *places, double *sums, uint32_t dim)
{
	size_t count = gradients->id_count;

	for (size_t i = 0; i < count; i++)
		if (places[distinct->index[i]])
			add_to_sum(sums + (places[distinct->index[i]] - 1UL) * dim,
				   gradients->matrix + (size_t)gradients->row_of[i] * dim, dim);
	for (size_t id = 0; id < distinct->count; id++)
		if (places[id] &&
		    !round_sum(gradients->matrix + (gradients->rows + places[id] - 1) * dim,
			       sums + (places[id] - 1UL) * dim, dim))
			places[id] = 0;
	gradients->id_count = 0;
	for (size_t i = 0; i < count; i++) {
		gradients->ids[gradients->id_count] = gradients->ids[i];
		gradients->row_of[gradients->id_count] = gradients->row_of[i];
		gradients->id_count += !places[distinct->index[i]];
	}
	for (size_t id = 0; id < distinct->count; id++) {
		if (!places[id])
			continue;
		gradients->ids[gradients->id_count] = distinct->ids[id];
		gradients->row_of[gradients->id_count++] = gradients->rows + places[id] - 1;
	}
}

/* Gives each row that is touched often one gradient of its own, which also spares its owner. */
static int sum_for_hot_rows(struct gradients *gradients, const struct xg_table *table)
{
	uint32_t worth = touches_worth_a_sum(table), hot = 0;
	struct distinct distinct;
	double *sums = NULL;
	int err = distinct_find(&distinct, gradients->ids, gradients->id_count);

	for (size_t id = 0; !err && id < distinct.count; id++)
		distinct.uses[id] =
			distinct.uses[id] >= worth && gradients->rows + hot < gradients->room
				? ++hot
				: 0;
	if (hot)
		sums = calloc(hot, table->dim * sizeof(*sums));
	if (sums) {
		replace_by_sums(gradients, &distinct, distinct.uses, sums, table->dim);
		gradients->rows += hot;
	} else if (hot) {
		err = error_set(-ENOMEM, "out of memory for %u gradients", hot);
	}
	free(sums);
	distinct_free(&distinct);
	return err;
}

static int make_room(struct gradients *gradients, const struct xg_table *table,
		     const struct bags *all, size_t count, int ranks)
{
	size_t rows = 0, ids = 0, most_rows = max_table_rows(table->dim) / ranks;

	for (size_t i = 0; i < count; i++) {
		if (all[i].table != table)
			return error_set(-EINVAL, "lookup %zu is not of the table to update", i);
		rows += shares_rows(&all[i]) ? all[i].count : all[i].id_count;
		ids += all[i].id_count;
	}
	if (rows > most_rows)
		return error_set(-EINVAL, "a step may have %zu gradients on a rank, not %zu",
				 most_rows, rows);
	rows = gradients->room = min(rows + ids / touches_worth_a_sum(table), most_rows);
	gradients->matrix = reallocarray(NULL, rows + 1, table->dim * sizeof(*gradients->matrix));
	gradients->ids = reallocarray(NULL, ids + 1, sizeof(*gradients->ids));
	gradients->row_of = reallocarray(NULL, ids + 1, sizeof(*gradients->row_of));
	if (!gradients->matrix || !gradients->ids || !gradients->row_of)
		return error_set(-ENOMEM, "out of memory for %zu gradients", rows);
	return 0;
}

static bool needs_rows(const struct bags *bags)
{
	return bags->mode == XG_MODE_MAX && bags->id_count;
}

static int request_maxima(const struct gradients *gradients, struct xg_request **maxima)
{
	int err = 0;

	for (size_t i = 0; i < gradients->lookup_count && !err; i++) {
		struct bags borrowed = gradients->lookups[i];

		if (!needs_rows(&borrowed))
			continue;
		*maxima = *maxima ?: request_new(gradients->lookup_count);
		borrowed.storage = NULL;
		err = *maxima ? request_add(*maxima, &borrowed, GATHER_ROWS_ONLY) : -ENOMEM;
	}
	return err;
}

int gradients_prepare(struct gradients *gradients, const struct catalog *catalog,
		      const struct xg_table *table, const struct xg_bags *lookups, size_t count,
		      struct xg_request **maxima)
{
	int err = 0;

	*maxima = NULL;
	*gradients = (struct gradients){ .lookups = calloc(count ?: 1, sizeof(struct bags)) };
	if (!gradients->lookups)
		return error_set(-ENOMEM, "out of memory for %zu lookups", count);
	gradients->lookup_count = count;
	for (size_t i = 0; i < count && !err; i++)
		err = bags_prepare(&gradients->lookups[i], catalog, lookups, i, count,
				   BAGS_BACKWARD);
	return err ?: make_room(gradients, table, gradients->lookups, count, catalog->config->size)
		       ?: request_maxima(gradients, maxima);
}

int gradients_compute(struct gradients *gradients, const struct xg_table *table,
		      const struct xg_request *maxima)
{
	size_t fetched = 0;
	DEFAULT_FLOAT_MODE;

	for (size_t i = 0; i < gradients->lookup_count; i++) {
		const struct bags *bags = &gradients->lookups[i];

		if (bags->mode != XG_MODE_MAX)
			add_sums(gradients, bags);
		for (size_t bag = 0; needs_rows(bags) && bag < bags->count; bag++)
			add_maxima_of_bag(gradients, &maxima->lookups[fetched], bag);
		fetched += needs_rows(bags);
	}
	/* At fixed precision, large sums would take bits from all the other gradients. */
	if (table->precision == XG_PRECISION_FIXED || table->config->per_row)
		return 0;
	return sum_for_hot_rows(gradients, table);
}

void gradients_free(struct gradients *gradients)
{
	for (size_t i = 0; i < gradients->lookup_count; i++)
		free(gradients->lookups[i].storage);
	free(gradients->lookups);
	free(gradients->matrix);
	free(gradients->ids);
	free(gradients->row_of);
}
