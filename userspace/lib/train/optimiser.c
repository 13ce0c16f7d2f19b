// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "common/options.h"
#include "common/vectorised.h"
#include "optimiser.h"

#define ROWS_AHEAD 16 /* of the one being stepped, to prefetch */

static const char *const rule_names[] = { "SGD", "row-wise Adagrad", "Adagrad", "Adam" };

static bool is_fraction(double value)
{
	return value >= 0 && value < 1;
}

static int check_settings(const struct xg_optimiser *optimiser)
{
	enum xg_rule rule = optimiser->rule;

	if ((unsigned int)rule > XG_RULE_ADAM)
		return error_set(-EINVAL, "there is no rule %d", rule);
	if (!isfinite(optimiser->rate) || !isfinite(optimiser->epsilon) || optimiser->epsilon < 0)
		return error_set(-EINVAL,
				 "the rate and epsilon must be finite, and epsilon not negative");
	if (!isfinite(optimiser->weight_decay) || !isfinite(optimiser->gradient_scale) ||
	    !isfinite(optimiser->momentum) || optimiser->weight_decay < 0 ||
	    optimiser->momentum < 0)
		return error_set(
			-EINVAL,
			"gradient_scale, weight_decay and momentum must be finite, and the last two not negative");
	if (optimiser->momentum && rule != XG_RULE_SGD && rule != XG_RULE_ADAM)
		return error_set(-EINVAL, "Adagrad has no momentum");
	if (rule == XG_RULE_ADAM && (!is_fraction(optimiser->momentum) ||
				     !is_fraction(optimiser->beta2) || !optimiser->step))
		return error_set(
			-EINVAL,
			"Adam's betas must be from 0 to below 1, and its steps count from 1");
	return 0;
}

static int check_table(const struct xg_optimiser *optimiser, const struct xg_table *table)
{
	bool rowwise = optimiser->rule == XG_RULE_ROWWISE_ADAGRAD;

	if (table->rows.storage == XG_STORAGE_INT8)
		return error_set(-EINVAL, "an int8 table can't be trained");
	if (rowwise && optimiser->weight_decay && table->layout.column_groups > 1)
		return error_set(
			-EINVAL,
			"row-wise Adagrad with weight decay needs a table of one column group");
	if (!table->shard.rows || (optimiser->rule == XG_RULE_SGD && !optimiser->momentum))
		return 0;
	if (!optimiser->state)
		return error_set(-EINVAL, "%s needs a state for each %s",
				 optimiser->rule == XG_RULE_SGD ? "momentum"
								: rule_names[optimiser->rule],
				 rowwise ? "row" : "cell");
	if (optimiser->rule == XG_RULE_ADAM && !optimiser->second_moments)
		return error_set(-EINVAL, "Adam needs a second moment for each cell");
	return 0;
}

int optimiser_check(struct xg_optimiser *optimiser, const struct xg_optimiser *given,
		    const struct xg_table *table)
{
	int err = OPTIONS_COPY(optimiser, given, state);

	if (!optimiser->gradient_scale)
		optimiser->gradient_scale = 1;
	return err ?: check_settings(optimiser) ?: check_table(optimiser, table);
}

struct optimiser_text optimiser_text(const struct xg_optimiser *optimiser)
{
	struct optimiser_text result;
	int length =
		snprintf(result.text, sizeof(result.text), "%s with rate %.9g and epsilon %.9g",
			 rule_names[optimiser->rule], optimiser->rate, optimiser->epsilon);

	if (optimiser->weight_decay || optimiser->gradient_scale != 1 || optimiser->momentum ||
	    optimiser->rule == XG_RULE_ADAM)
		snprintf(result.text + length, sizeof(result.text) - length,
			 ", decay %.9g, scale %.9g, betas %.9g %.9g, step %" PRIu64,
			 optimiser->weight_decay, optimiser->gradient_scale, optimiser->momentum,
			 optimiser->beta2, optimiser->step);
	return result;
}

void optimiser_prepare(struct xg_optimiser *optimiser)
{
	double step = (double)optimiser->step;

	if (optimiser->rule != XG_RULE_ADAM)
		return;
	optimiser->weight_decay *= optimiser->rate;
	optimiser->rate = (float)(optimiser->rate * sqrt(1 - pow(optimiser->beta2, step)) /
				  (1 - pow(optimiser->momentum, step)));
}

/* The cells of one row that are to be stepped. */
struct row {
	float *restrict cells;
	const float *restrict gradient;
	uint32_t columns;
	float scale;
	float decay;
};

/* With no decay, an infinite cell must not make its gradient a NaN. */
XG_INLINE float gradient_at(struct row row, uint32_t j)
{
	float gradient = row.scale * row.gradient[j];

	return row.decay ? gradient + row.decay * row.cells[j] : gradient;
}

XG_INLINE float over_root(float value, float square, float epsilon)
{
	float divisor = sqrtf(square) + epsilon;

	return divisor == 0 ? 0 : value / divisor;
}

/* In a fixed number of partial sums, so that the order of additions is the same on every CPU. */
VECTORISED static double mean_square(struct row row)
{
	enum {
		PARTS = 8
	};
	double parts[PARTS] = {}, sum = 0;
	uint32_t j = 0;

	for (; j + PARTS <= row.columns; j += PARTS)
		for (int k = 0; k < PARTS; k++)
			parts[k] += (double)gradient_at(row, j + k) * gradient_at(row, j + k);
	for (; j < row.columns; j++)
		sum += (double)gradient_at(row, j) * gradient_at(row, j);
	for (int k = 0; k < PARTS; k++)
		sum += parts[k];
	return sum / row.columns;
}

VECTORISED static void descend(struct row row, float rate)
{
	for (uint32_t j = 0; j < row.columns; j++)
		row.cells[j] -= rate * gradient_at(row, j);
}

VECTORISED static void step_momentum(struct row row, float *restrict velocities, float rate,
				     float momentum)
{
	for (uint32_t j = 0; j < row.columns; j++) {
		velocities[j] = momentum * velocities[j] + gradient_at(row, j);
		row.cells[j] -= rate * velocities[j];
	}
}

VECTORISED static void step_adagrad(struct row row, float *restrict squares, float rate,
				    float epsilon)
{
	for (uint32_t j = 0; j < row.columns; j++) {
		float gradient = gradient_at(row, j);

		squares[j] += gradient * gradient;
		row.cells[j] -= rate * over_root(gradient, squares[j], epsilon);
	}
}

/* Its weight decay stays out of the moments. */
VECTORISED static void step_adam(struct row row, float *restrict means, float *restrict squares,
				 const struct xg_optimiser *optimiser)
{
	float weight1 = (float)(1 - optimiser->momentum), weight2 = (float)(1 - optimiser->beta2);
	float rate = optimiser->rate, epsilon = optimiser->epsilon;

	for (uint32_t j = 0; j < row.columns; j++) {
		float gradient = row.scale * row.gradient[j];

		means[j] += weight1 * (gradient - means[j]);
		squares[j] += weight2 * (gradient * gradient - squares[j]);
		row.cells[j] -= rate * over_root(means[j], squares[j], epsilon) +
				(row.decay ? row.decay * row.cells[j] : 0);
	}
}

/* The gradient has all of the table's columns. With decay, so does the shard. */
static void step_rowwise(struct row row, const struct xg_table *table, float *sum,
			 const struct xg_optimiser *optimiser)
{
	struct row whole = row;

	whole.columns = table_dim(table);
	*sum += (float)mean_square(whole);
	row.gradient += table->shard.first_column;
	descend(row, over_root(optimiser->rate, *sum, optimiser->epsilon));
}

static bool is_in_place(const struct xg_table *table)
{
	return table->rows.storage == XG_STORAGE_FLOAT32 && !table->scales;
}

/* `cells` is room for a row. */
static void step_row(const struct xg_optimiser *optimiser, struct xg_table *table, uint64_t index,
		     const float *gradient, float *cells)
{
	bool in_place = is_in_place(table);
	struct row row = { in_place ? (float *)rows_at(&table->rows, index) : cells, gradient,
			   table->shard.columns, optimiser->gradient_scale,
			   optimiser->weight_decay };
	uint64_t first = index * row.columns;

	if (!in_place)
		table_read_row(table, index, cells);
	if (optimiser->rule == XG_RULE_ROWWISE_ADAGRAD)
		step_rowwise(row, table, optimiser->state + index, optimiser);
	else if (optimiser->rule == XG_RULE_ADAGRAD)
		step_adagrad(row, optimiser->state + first, optimiser->rate, optimiser->epsilon);
	else if (optimiser->rule == XG_RULE_ADAM)
		step_adam(row, optimiser->state + first, optimiser->second_moments + first,
			  optimiser);
	else if (optimiser->momentum)
		step_momentum(row, optimiser->state + first, optimiser->rate,
			      (float)optimiser->momentum);
	else
		descend(row, optimiser->rate);
	if (!in_place)
		table_write_row(table, index, cells);
}

/* As in torch.optim. The other rules are lazy. */
static bool moves_every_row(const struct xg_optimiser *optimiser)
{
	return (optimiser->rule == XG_RULE_SGD || optimiser->rule == XG_RULE_ADAGRAD) &&
	       (optimiser->weight_decay || optimiser->momentum);
}

static bool step_other_rows(const struct xg_optimiser *optimiser, struct xg_table *table,
			    const int64_t *stepped, size_t count, struct bump_arena *arena)
{
	float *zeros, *cells;
	uint8_t *done;

	if (!moves_every_row(optimiser) || !table->shard.rows)
		return true;
	done = bump_take_zeros(arena, howmany(table->shard.rows, NBBY), 1);
	zeros = bump_take_zeros(arena, table->shard.columns, sizeof(*zeros));
	cells = bump_take(arena, table->shard.columns, sizeof(*cells));
	if (!done || !zeros || !cells)
		return false;
	for (size_t i = 0; i < count; i++)
		setbit(done, stepped[i]);
	for (uint64_t index = 0; index < table->shard.rows; index++)
		if (isclr(done, index))
			step_row(optimiser, table, index, zeros, cells);
	return true;
}

XG_INLINE void descend_rows(uint32_t columns, const struct xg_optimiser *optimiser,
			    const struct rows *rows, const struct touches *touches)
{
	const int64_t *ids = touches->rows.ids;
	size_t count = touches->rows.count;
	float rate = optimiser->rate, scale = optimiser->gradient_scale;

	for (size_t i = 0; i < count; i++) {
		const float *restrict gradient = touches->sums + i * columns;
		float *restrict cells = (float *)rows->cells + ids[i] * columns;

		rows_prefetch(rows, ids[min(i + ROWS_AHEAD, count - 1)]);
		for (size_t j = 0; j < columns; j++)
			cells[j] -= rate * (scale * gradient[j]);
	}
}

/* A narrow row takes less time than the calls that step_row() makes for it. */
VECTORISED static void step_plain_sgd(const struct xg_optimiser *optimiser, const struct rows *rows,
				      const struct touches *touches)
{
	WITH_WIDTH(rows->columns, descend_rows, optimiser, rows, touches);
}

bool optimiser_step(const struct xg_optimiser *optimiser, struct xg_table *table,
		    const struct touches *touches, struct bump_arena *arena)
{
	float *cells = bump_take(arena, table_dim(table), sizeof(*cells));
	const struct distinct *rows = &touches->rows;
	DEFAULT_FLOAT_MODE;

	if (optimiser->rule == XG_RULE_SGD && !moves_every_row(optimiser) && is_in_place(table)) {
		step_plain_sgd(optimiser, &table->rows, touches);
		return true;
	}
	for (size_t i = 0; cells && i < rows->count; i++) {
		rows_prefetch(&table->rows, rows->ids[min(i + ROWS_AHEAD, rows->count - 1)]);
		step_row(optimiser, table, rows->ids[i], touches->sums + i * touches->lanes, cells);
	}
	return cells && step_other_rows(optimiser, table, rows->ids, rows->count, arena);
}
