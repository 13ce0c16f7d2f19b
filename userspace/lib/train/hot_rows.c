// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Adds up a rank's gradients for the rows that it touches often, which also spares their owners. */
#include <float.h>
#include <math.h>

#include "common/vectorised.h"
#include "gradients.h"
#include "group.h"

#define COMMONEST_SHARE 16	/* a row seldom is in more than one bag of so many */
#define SWITCHED_TOUCH_BYTES 16 /* its index goes to the owner, and comes back as an item */

VECTORISED static void add_to_doubles(double *restrict sum, const float *restrict vector,
				      uint32_t lanes)
{
	for (uint32_t j = 0; j < lanes; j++)
		sum[j] += vector[j];
}

/* Returns false if a finite sum is too large for a float. Other ranks' may yet cancel it. */
VECTORISED static bool round_sum(float *restrict vector, const double *restrict sum, uint32_t dim)
{
	uint32_t overflows = 0;

	for (uint32_t j = 0; j < dim; j++) {
		vector[j] = (float)sum[j];
		overflows |= (fabs(sum[j]) > FLT_MAX) & (fabs(sum[j]) <= DBL_MAX);
	}
	return !overflows;
}

/* With this many touches, the sum of a row's gradients is cheaper to send than they are. */
static uint32_t touches_worth_a_sum(const struct gradients *gradients, size_t distinct_ids)
{
	const struct xg_table *table = gradients->table;
	double groups = table->layout.row_groups, elsewhere = 1 - 1 / groups;
	double length = (double)gradients->id_count / (double)gradients->count;
	double vector = (double)sizeof(float) * table_dim(table) / table->layout.column_groups;
	/* A touch that is the only one of its bag for an owner takes a whole vector there. */
	double touch = table->index_bits / 8.0 + pow(elsewhere, length - 1) * vector;

	/* These rows were worth fetching on their own, and their bags' vectors go anyway. */
	if (gradients->recall.complete)
		return 1;
	if (table_pulls_gradients(table))
		return (uint32_t)fmax(vector / SWITCHED_TOUCH_BYTES, 2);
	if ((double)distinct_ids <
	    (double)gradients->count * groups * (1 - pow(elsewhere, length)) / 2)
		return 1;
	return (uint32_t)fmax(ceil(vector / touch), 2);
}

struct hot_rows {
	struct gradients *gradients;
	int64_t *ids; /* of all the targets, end to end */
	struct distinct distinct;
	uint32_t *places; /* by distinct id: 0, or one more than its place among the sums */
	size_t count;
	float *vectors;
};

static void sum_up(struct hot_rows *hot, double *sums)
{
	const struct gradients *gradients = hot->gradients;
	const uint32_t *index = hot->distinct.index;
	size_t dim = table_dim(gradients->table);

	for (const struct target *target = gradients->targets;
	     target < gradients->targets + gradients->count; target++)
		for (size_t i = 0; i < target->id_count; i++, index++)
			if (hot->places[*index])
				add_to_doubles(sums + (hot->places[*index] - 1) * dim, target->sum,
					       dim);
	for (size_t id = 0; id < hot->distinct.count; id++) {
		size_t at = (hot->places[id] - 1UL) * dim;

		if (hot->places[id] && !round_sum(hot->vectors + at, sums + at, dim))
			hot->places[id] = 0;
	}
}

/* The old targets lose their hot ids, and each of those gets a target of its own. */
static void retarget(struct hot_rows *hot, struct target *targets)
{
	struct gradients *gradients = hot->gradients;
	size_t at = 0, kept = 0, count = 0;

	for (size_t i = 0; i < gradients->count; i++) {
		size_t first = kept;

		for (size_t end = at + gradients->targets[i].id_count; at < end; at++) {
			hot->ids[kept] = hot->ids[at];
			kept += !hot->places[hot->distinct.index[at]];
		}
		if (kept > first)
			targets[count++] =
				(struct target){ gradients->targets[i].sum, hot->ids + first,
						 .id_count = kept - first };
	}
	for (size_t id = 0; id < hot->distinct.count; id++) {
		if (!hot->places[id])
			continue;
		targets[count++] =
			(struct target){ hot->vectors + (hot->places[id] - 1UL) *
								table_dim(gradients->table),
					 &hot->distinct.ids[id], .id_count = 1 };
		kept++;
	}
	gradients->targets = targets;
	gradients->count = count;
	gradients->id_count = kept;
}

static bool find_hot_rows(struct hot_rows *hot)
{
	const struct gradients *gradients = hot->gradients;
	int64_t *end = hot->ids = bump_take(gradients->arena, gradients->id_count, sizeof(*end));
	uint32_t worth;

	for (size_t i = 0; end && i < gradients->count; i++)
		end = mempcpy(end, gradients->targets[i].ids,
			      gradients->targets[i].id_count * sizeof(*end));
	if (!end || !distinct_find(&hot->distinct, gradients->arena, hot->ids, gradients->id_count,
				   gradients->table->layout.rows))
		return false;
	worth = touches_worth_a_sum(gradients, hot->distinct.count);
	hot->places = bump_take_zeros(gradients->arena, hot->distinct.count, sizeof(*hot->places));
	if (!hot->places)
		return false;
	/* The places first count the uses. */
	for (size_t i = 0; i < gradients->id_count; i++)
		hot->places[hot->distinct.index[i]]++;
	/* No more sums than there were vectors, which keeps the number of both within its limit. */
	for (size_t id = 0; id < hot->distinct.count; id++)
		hot->places[id] =
			hot->places[id] >= worth && (!table_pulls_gradients(gradients->table) ||
						     hot->count < gradients->count)
				? ++hot->count
				: 0;
	return true;
}

/* It leaves room for the recalled targets before the new ones. */
static int sum_for_hot_rows(struct gradients *gradients)
{
	struct hot_rows hot = { .gradients = gradients };
	size_t recalled = gradients->recall.target_count;
	uint32_t dim = table_dim(gradients->table);
	struct target *targets;
	double *sums;

	/* So few rows are in that many bags that the search would cost more than it saves. */
	if (!table_pulls_gradients(gradients->table) &&
	    touches_worth_a_sum(gradients, SIZE_MAX) > max(gradients->count / COMMONEST_SHARE, 2))
		return 0;
	if (!find_hot_rows(&hot))
		return error_set(-ENOMEM, "out of memory for %zu ids", gradients->id_count);
	if (!hot.count)
		return 0;
	sums = bump_take_zeros(gradients->arena, hot.count, dim * sizeof(*sums));
	hot.vectors = bump_take(gradients->arena, hot.count, dim * sizeof(*hot.vectors));
	targets = bump_take(gradients->arena, recalled + gradients->count + hot.count,
			    sizeof(*targets));
	if (!sums || !hot.vectors || !targets)
		return error_set(-ENOMEM, "out of memory for %zu gradients", hot.count);
	sum_up(&hot, sums);
	retarget(&hot, targets + recalled);
	return 0;
}

int gradients_sum_for_hot_rows(struct gradients *gradients)
{
	size_t recalled = gradients->recall.target_count, recalled_ids = 0;
	struct gradients rest = *gradients;
	int err;

	rest.targets += recalled;
	rest.count -= recalled;
	for (size_t i = 0; i < recalled; i++)
		recalled_ids += gradients->targets[i].id_count;
	rest.id_count -= recalled_ids;
	err = rest.count ? sum_for_hot_rows(&rest) : 0;
	if (rest.targets == gradients->targets + recalled)
		return err;
	gradients->targets = memcpy(rest.targets - recalled, gradients->targets,
				    recalled * sizeof(*rest.targets));
	gradients->count = recalled + rest.count;
	gradients->id_count = recalled_ids + rest.id_count;
	return 0;
}
