// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bags.h"
#include "common/options.h"
#include "common/vectorised.h"

VECTORISED static bool all_below(const int64_t *ids, size_t count, uint64_t limit)
{
	uint64_t beyond = 0;

	for (size_t i = 0; i < count; i++)
		beyond |= (uint64_t)ids[i] >= limit;
	return !beyond;
}

size_t ids_first_outside(const int64_t *ids, size_t count, uint64_t rows)
{
	size_t at = 0;

	if (all_below(ids, count, rows))
		return count;
	while ((uint64_t)ids[at] < rows)
		at++;
	return at;
}

int bags_allocate(struct bags *bags, struct bag_arrays *arrays, bool weighted)
{
	size_t weight_words = weighted ? bags->id_count / 2 + 1 : 0;
	int64_t *words =
		reallocarray(NULL, bags->count + 1 + bags->id_count + weight_words, sizeof(*words));

	*arrays = (struct bag_arrays){};
	if (!words)
		return error_no_memory();
	bags->storage = words;
	bags->offsets = arrays->offsets = words;
	bags->ids = arrays->ids = words + bags->count + 1;
	bags->weights = arrays->weights = weighted ? (float *)(arrays->ids + bags->id_count) : NULL;
	arrays->offsets[0] = 0;
	return 0;
}

int rows_check(const struct xg_table *table, const int64_t *ids, const float *values, size_t count)
{
	uint64_t rows = table->layout.rows;
	size_t bad;

	if (count && (!ids || !values))
		return error_set(-EINVAL, "ids or values is NULL");
	bad = ids_first_outside(ids, count, rows);
	if (bad < count)
		return error_set(-ERANGE,
				 "ids[%zu] is %" PRId64 ", outside a table of %" PRIu64 " rows",
				 bad, ids[bad], rows);
	return 0;
}

static int64_t offset_at(const struct xg_bags *given, size_t index)
{
	return given->offsets ? given->offsets[index] : given->offsets32[index];
}

int bags_check_offsets(const struct xg_bags *given, const char *where)
{
	int64_t last = offset_at(given, 0);

	if (last)
		return error_set(-EINVAL, "%soffsets[0] is %" PRId64 ", not 0", where, last);
	for (size_t i = 1; i <= given->count; i++) {
		int64_t offset = offset_at(given, i);

		if (offset < last)
			return error_set(-EINVAL,
					 "%soffsets[%zu] is %" PRId64 ", below the %" PRId64
					 " before it",
					 where, i, offset, last);
		last = offset;
	}
	if ((uint64_t)last != given->id_count)
		return error_set(-EINVAL,
				 "%soffsets[%zu], the last, is %" PRId64 ", but there are %zu ids",
				 where, given->count, last, given->id_count);
	return 0;
}

static int check_ids(const struct bags *bags, const char *where)
{
	size_t at = ids_first_outside(bags->ids, bags->id_count, bags->table->layout.rows), bag = 0;

	if (at == bags->id_count)
		return 0;
	while ((size_t)bags->offsets[bag + 1] <= at)
		bag++;
	return error_set(-ERANGE,
			 "%sbag %zu has id %" PRId64 ", outside a table of %" PRIu64 " rows", where,
			 bag, bags->ids[at], bags->table->layout.rows);
}

static int check_settings(const struct catalog *catalog, const struct xg_bags *given,
			  const char *where)
{
	const struct xg_table *table = given->table;

	if (catalog_check(catalog, table))
		return error_set(-EINVAL, "%sthe table is not one of this job's", where);
	if ((unsigned int)given->mode > XG_MODE_MAX)
		return error_set(-EINVAL, "%sthere is no mode %d", where, given->mode);
	if (given->weights && given->mode != XG_MODE_SUM)
		return error_set(-EINVAL, "%sonly sums take weights", where);
	if (given->out_stride && given->out_stride < table_dim(table))
		return error_set(-EINVAL, "%sout_stride is %zu, less than the table's dim of %u",
				 where, given->out_stride, table_dim(table));
	if (given->padding && (uint64_t)*given->padding >= table->layout.rows)
		return error_set(-ERANGE,
				 "%sthe padding id is %" PRId64 ", outside a table of %" PRIu64
				 " rows",
				 where, *given->padding, table->layout.rows);
	return 0;
}

static int check_arrays(const struct xg_bags *given, enum bags_pass pass, const char *where)
{
	if (!given->offsets == !given->offsets32)
		return error_set(-EINVAL, "%sgive either offsets or offsets32", where);
	if (given->id_count && !given->ids == !given->ids32)
		return error_set(-EINVAL, "%sgive either ids or ids32", where);
	if (given->count && !(pass == BAGS_FORWARD ? given->out : given->gradient))
		return error_set(-EINVAL, "%s%s is NULL", where,
				 pass == BAGS_FORWARD ? "out" : "gradient");
	return bags_check_offsets(given, where);
}

VECTORISED static void widen(int64_t *restrict to, const int32_t *restrict from, size_t count)
{
	for (size_t i = 0; i < count; i++)
		to[i] = from[i];
}

static void copy_numbers(int64_t *to, const int64_t *wide, const int32_t *narrow, size_t count)
{
	if (wide)
		memcpy(to, wide, count * sizeof(*to));
	else
		widen(to, narrow, count);
}

static void drop_padding(struct bags *bags, const struct bag_arrays *arrays, int64_t padding)
{
	int64_t kept = 0, at = 0;

	for (size_t bag = 0; bag < bags->count; bag++) {
		for (int64_t end = arrays->offsets[bag + 1]; at < end; at++) {
			if (arrays->weights)
				arrays->weights[kept] = arrays->weights[at];
			arrays->ids[kept] = arrays->ids[at];
			kept += arrays->ids[at] != padding;
		}
		arrays->offsets[bag + 1] = kept;
	}
	bags->id_count = kept;
}

static int copy_arrays(struct bags *bags, const struct xg_bags *given)
{
	struct bag_arrays arrays;

	if (bags_allocate(bags, &arrays, given->weights))
		return -ENOMEM;
	copy_numbers(arrays.offsets, given->offsets, given->offsets32, given->count + 1);
	copy_numbers(arrays.ids, given->ids, given->ids32, given->id_count);
	if (arrays.weights)
		memcpy(arrays.weights, given->weights, given->id_count * sizeof(float));
	if (given->padding)
		drop_padding(bags, &arrays, *given->padding);
	return 0;
}

int bags_prepare(struct bags *bags, const struct catalog *catalog, const struct xg_bags *lookups,
		 size_t index, size_t count, enum bags_pass pass)
{
	char where[32] = "";
	struct xg_bags given;
	int err;

	*bags = (struct bags){};
	if (!lookups)
		return error_set(-EINVAL, "the array of lookups is NULL");
	if (count > 1)
		snprintf(where, sizeof(where), "lookup %zu: ", index);
	/* The caller's struct may be of another size than ours. */
	err = OPTIONS_COPY(&given, (const char *)lookups + index * lookups->size, gradient)
		      ?: check_settings(catalog, &given, where);
	if (err)
		return err;
	*bags = (struct bags){
		.table = given.table,
		.mode = given.mode,
		.count = given.count,
		.id_count = given.id_count,
		.offsets = given.offsets,
		.ids = given.ids,
		.weights = given.weights,
		.out = given.out,
		.gradient = given.gradient,
		.stride = given.out_stride ?: table_dim(given.table),
	};
	if (!given.count && !given.id_count)
		return 0;
	err = check_arrays(&given, pass, where);
	if (!err && (given.offsets32 || given.ids32 || given.padding))
		err = copy_arrays(bags, &given);
	return err ?: check_ids(bags, where);
}
