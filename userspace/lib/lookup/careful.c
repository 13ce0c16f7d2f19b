// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The careful way to pool a bag: fetch its rows one by one, exactly, and add them here in double
 * precision and in order. It is for the few bags that the owners' sums can't settle. A result that
 * isn't finite may come from a partial sum that overflowed, or mark a row that was replaced.
 */
#include <math.h>

#include "batch.h"

#define MOST_CELLS (1 << 20) /* that one pass fetches */

/* Moves on to a target that needs this, unless the one in hand does. Returns its part, or NULL. */
static struct part *find_work(struct batch *batch)
{
	struct careful *careful = &batch->careful;

	for (; careful->part < batch->part_count; careful->part++, careful->target = 0) {
		struct part *part = &batch->parts[careful->part];

		for (; careful->target < part->count; careful->target++)
			if (part->targets[careful->target].redo)
				return part;
	}
	return NULL;
}

static size_t count_rows(const struct careful *careful, const struct part *part)
{
	size_t rows = 0;

	for (size_t i = careful->target; i < part->count; i++)
		rows += part->targets[i].redo ? part->targets[i].id_count : 0;
	return min(rows - careful->id, MOST_CELLS / table_dim(part->bags->table));
}

bool careful_plan(struct batch *batch, bool *more)
{
	struct careful *careful = &batch->careful;
	const struct part *part = find_work(batch);
	size_t count, dim, at = 0;
	struct target **rows;
	float *cells;

	batch_begin_pass(batch);
	*more = part;
	if (!part)
		return true;
	dim = table_dim(part->bags->table);
	count = careful->row_count = count_rows(careful, part);
	if (!careful->id)
		careful->sums = bump_take(&batch->arena, dim, sizeof(*careful->sums));
	careful->rows = bump_take(&batch->scratch, count, sizeof(*careful->rows));
	rows = bump_take(&batch->scratch, count, sizeof(void *));
	cells = bump_take(&batch->scratch, count * dim, sizeof(*cells));
	if (!careful->sums || !careful->rows || !rows || !cells)
		return false;
	for (size_t i = careful->target, id = careful->id; at < count; i++, id = 0) {
		const struct target *target = &part->targets[i];

		for (; target->redo && id < target->id_count && at < count; id++, at++) {
			rows[at] = &careful->rows[at];
			*rows[at] = (struct target){ cells + at * dim, &target->ids[id],
						     .id_count = 1 };
		}
	}
	/* The maximum of one row is that row, bit for bit, at any precision. */
	return plan_targets(batch, part->bags->table, LANES_MAXIMUM, rows, count, PLAN_UNCACHED);
}

static void add_row(struct careful *careful, const struct part *part, const struct target *target,
		    const float *row)
{
	const struct scales *scales = part->bags->table->scales;
	double weight = target->weights ? target->weights[careful->id] : 1;

	for (uint32_t j = 0; j < table_dim(part->bags->table); j++) {
		double cell = row[j], *sum = &careful->sums[j];

		if (part->type == LANES_UNITS)
			cell = rint(cell * scales->scale[j]) * scales->unscale[j];
		if (!careful->id)
			*sum = weight * cell;
		else if (part->type == LANES_MAXIMUM)
			*sum = cell > *sum || isnan(cell) ? cell : *sum;
		else
			*sum += weight * cell;
	}
}

/* Every NaN is written alike, and every zero where order could matter, so that runs repeat. */
static void write_bag(const struct careful *careful, const struct part *part,
		      const struct target *target, const float *last_row)
{
	const struct xg_table *table = part->bags->table;
	double divisor = part->bags->mode == XG_MODE_MEAN ? (double)target->id_count : 1;
	double zero = part->type == LANES_MAXIMUM || table->scales ? 0.0 : -0.0;
	float *out = part->outputs[careful->target];

	if (target->id_count == 1 && !target->weights && !table->scales) {
		memcpy(out, last_row, table_dim(table) * sizeof(*out));
		return;
	}
	for (uint32_t j = 0; j < table_dim(table); j++)
		out[j] = isnan(careful->sums[j]) ? NAN : (float)(careful->sums[j] / divisor + zero);
}

void careful_conclude(struct batch *batch)
{
	struct careful *careful = &batch->careful;

	for (size_t at = 0; !batch->stale && at < careful->row_count; at++) {
		const struct part *part = find_work(batch);
		struct target *target = &part->targets[careful->target];

		add_row(careful, part, target, careful->rows[at].sum);
		if (++careful->id < target->id_count)
			continue;
		write_bag(careful, part, target, careful->rows[at].sum);
		target->redo = REDO_NONE;
		careful->id = 0;
	}
}
