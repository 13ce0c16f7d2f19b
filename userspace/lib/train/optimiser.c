// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <math.h>
#include <stdio.h>

#include "common/options.h"
#include "common/vectorised.h"
#include "optimiser.h"

int optimiser_check(struct xg_optimiser *optimiser, const struct xg_optimiser *given,
		    const struct xg_table *table)
{
	int err = OPTIONS_COPY(optimiser, given, state);

	if (err)
		return err;
	if (table->rows.storage == XG_STORAGE_INT8)
		return error_set(-EINVAL, "an int8 table can't be trained");
	if ((unsigned int)optimiser->rule > XG_RULE_ROWWISE_ADAGRAD)
		return error_set(-EINVAL, "there is no rule %d", optimiser->rule);
	if (!isfinite(optimiser->rate) || !isfinite(optimiser->epsilon) || optimiser->epsilon < 0)
		return error_set(-EINVAL,
				 "the rate and epsilon must be finite, and epsilon not negative");
	if (optimiser->rule == XG_RULE_ROWWISE_ADAGRAD && !optimiser->state && table->shard.rows)
		return error_set(-EINVAL, "Adagrad needs a state for each row");
	return 0;
}

struct optimiser_text optimiser_text(const struct xg_optimiser *optimiser)
{
	struct optimiser_text result;

	snprintf(result.text, sizeof(result.text), "%s with rate %.9g and epsilon %.9g",
		 optimiser->rule == XG_RULE_SGD ? "SGD" : "Adagrad", optimiser->rate,
		 optimiser->epsilon);
	return result;
}

/* In a fixed number of partial sums, so that the order of additions is the same on every CPU. */
VECTORISED static double mean_square(const float *gradient, uint32_t dim)
{
	enum {
		PARTS = 8
	};
	double parts[PARTS] = {}, sum = 0;
	uint32_t j = 0;

	for (; j + PARTS <= dim; j += PARTS)
		for (int k = 0; k < PARTS; k++)
			parts[k] += (double)gradient[j + k] * gradient[j + k];
	for (; j < dim; j++)
		sum += (double)gradient[j] * gradient[j];
	for (int k = 0; k < PARTS; k++)
		sum += parts[k];
	return sum / dim;
}

VECTORISED static void descend(float *restrict cells, const float *restrict gradient,
			       uint32_t columns, float rate)
{
	for (uint32_t j = 0; j < columns; j++)
		cells[j] -= rate * gradient[j];
}

void optimiser_step(const struct xg_optimiser *optimiser, struct xg_table *table, uint64_t index,
		    const float *gradient, float *cells)
{
	float rate = optimiser->rate;

	if (optimiser->rule == XG_RULE_ROWWISE_ADAGRAD) {
		float divisor;

		optimiser->state[index] += (float)mean_square(gradient, table_dim(table));
		divisor = sqrtf(optimiser->state[index]) + optimiser->epsilon;
		rate = divisor == 0 ? 0 : rate / divisor;
		gradient += table->shard.first_column;
	}
	if (table->rows.storage == XG_STORAGE_FLOAT32 && !table->scales) {
		descend((float *)rows_at(&table->rows, index), gradient, table->shard.columns,
			rate);
		return;
	}
	table_read_row(table, index, cells);
	descend(cells, gradient, table->shard.columns, rate);
	table_write_row(table, index, cells);
}
