// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <math.h>
#include <stdlib.h>

#include "gradients.h"

static float *take_vectors(struct gradients *gradients, size_t count)
{
	return bump_take(gradients->arena, count, table_dim(gradients->table) * sizeof(float));
}

static void add_target(struct gradients *gradients, const float *vector, const int64_t *ids,
		       size_t count)
{
	gradients->targets[gradients->count++] =
		(struct target){ .sum = (void *)vector, .ids = ids, .id_count = count };
	gradients->id_count += count;
}

static bool add_scaled(struct gradients *gradients, const float *restrict gradient, float factor,
		       const int64_t *ids, size_t count)
{
	float *restrict vector = factor == 1 ? NULL : take_vectors(gradients, 1);

	for (uint32_t j = 0, dim = table_dim(gradients->table); vector && j < dim; j++)
		vector[j] = gradient[j] * factor;
	add_target(gradients, vector ?: gradient, ids, count);
	return vector || factor == 1;
}

/* The ids of a plain sum or mean share their bag's vector. With weights, each has its own. */
static bool add_sum(struct gradients *gradients, const struct bags *bags, size_t bag)
{
	const float *gradient = bags->gradient + bag * bags->stride;
	size_t first = bags->offsets[bag], length = bag_length(bags, bag);
	bool added = true;

	if (!bags->weights)
		return add_scaled(gradients, gradient,
				  bags->mode == XG_MODE_MEAN ? 1 / (float)length : 1,
				  bags->ids + first, length);
	for (size_t at = first; at < first + length && added; at++)
		added = add_scaled(gradients, gradient, bags->weights[at], bags->ids + at, 1);
	return added;
}

/* Each column's gradient goes to the first row that holds its maximum. It overwrites the rows. */
static void add_maximum(struct gradients *gradients, const struct bags *bags, size_t bag)
{
	size_t first = bags->offsets[bag], length = bag_length(bags, bag);
	size_t dim = table_dim(bags->table);
	float *rows = bags->out + first * dim;

	for (size_t j = 0; j < dim; j++) {
		size_t best = 0;

		for (size_t at = 1; at < length && !isnan(rows[best * dim + j]); at++)
			if (!(rows[at * dim + j] <= rows[best * dim + j]))
				best = at;
		for (size_t at = 0; at < length; at++)
			rows[at * dim + j] =
				at == best ? bags->gradient[bag * bags->stride + j] : 0;
	}
	for (size_t at = 0; at < length; at++)
		add_target(gradients, rows + at * dim, bags->ids + first + at, 1);
}

/* The maximum of one row is that row, exactly. They are left in bags->out. */
static int request_rows(struct gradients *gradients, struct bags *bags, struct xg_request *maxima)
{
	int64_t *offsets = bump_take(gradients->arena, bags->id_count + 1, sizeof(*offsets));

	bags->out = take_vectors(gradients, bags->id_count);
	if (!offsets || !bags->out)
		return error_set(-ENOMEM, "out of memory for %zu rows", bags->id_count);
	for (size_t i = 0; i <= bags->id_count; i++)
		offsets[i] = (int64_t)i;
	request_add(maxima, &(struct bags){ .table = bags->table,
					    .mode = XG_MODE_MAX,
					    .count = bags->id_count,
					    .id_count = bags->id_count,
					    .offsets = offsets,
					    .ids = bags->ids,
					    .out = bags->out,
					    .stride = table_dim(bags->table) });
	return 0;
}

int gradients_prepare(struct gradients *gradients, const struct catalog *catalog,
		      const struct xg_bags *lookups, size_t count, struct xg_request *maxima)
{
	int err = 0;

	gradients->lookups = bump_take_zeros(gradients->arena, count, sizeof(struct bags));
	if (!gradients->lookups)
		return error_set(-ENOMEM, "out of memory for %zu lookups", count);
	gradients->lookup_count = count;
	for (size_t i = 0; i < count && !err; i++) {
		struct bags *bags = &gradients->lookups[i];

		err = bags_prepare(bags, catalog, lookups, i, count, BAGS_BACKWARD);
		if (!err && bags->table != gradients->table)
			err = error_set(-EINVAL, "lookup %zu is not of the table to update", i);
		if (!err && bags->mode == XG_MODE_MAX)
			err = request_rows(gradients, bags, maxima);
	}
	return err;
}

static int make_room(struct gradients *gradients)
{
	const struct xg_table *table = gradients->table;
	size_t count = 0, most = max_table_rows(table_dim(table)) / table->config->size / 2;

	for (size_t i = 0; i < gradients->lookup_count; i++) {
		const struct bags *bags = &gradients->lookups[i];

		count += bags->weights || bags->mode == XG_MODE_MAX ? bags->id_count : bags->count;
	}
	if (count > most)
		return error_set(-EINVAL, "a step may have %zu gradients on a rank, not %zu", most,
				 count);
	gradients->targets = bump_take(gradients->arena, count, sizeof(*gradients->targets));
	return gradients->targets ? 0
				  : error_set(-ENOMEM, "out of memory for %zu gradients", count);
}

int gradients_compute(struct gradients *gradients)
{
	const struct xg_table *table = gradients->table;
	int err = make_room(gradients);
	DEFAULT_FLOAT_MODE;

	for (size_t i = 0; i < gradients->lookup_count && !err; i++) {
		const struct bags *bags = &gradients->lookups[i];

		for (size_t bag = 0; bag < bags->count && !err; bag++) {
			if (!bag_length(bags, bag))
				continue;
			if (bags->mode == XG_MODE_MAX)
				add_maximum(gradients, bags, bag);
			else if (!add_sum(gradients, bags, bag))
				err = error_no_memory();
		}
	}
	if (!err && table->memos &&
	    !recall_find(&gradients->recall, gradients->table, gradients->arena,
			 &gradients->targets, &gradients->count))
		return error_no_memory();
	/* At fixed precision, large sums would take bits from all the other gradients. */
	if (err || table->scales || table->config->per_row)
		return err;
	return gradients_sum_for_hot_rows(gradients);
}

void gradients_free(struct gradients *gradients)
{
	for (size_t i = 0; i < gradients->lookup_count; i++)
		free(gradients->lookups[i].storage);
}
