// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The oracle: replays a workload in float64, and holds a contender's sums to the promised bound. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "inputs.h"
#include "xgather.h"

#define FEWEST_ROUNDINGS 8 /* that the promise allows a sum */

struct replay {
	const struct inputs *inputs;
	size_t table;
	/* A row is made when it is first used. places has its place in cells, plus one. */
	uint32_t *places;
	float *cells;
	size_t made;
};

static float *row_of(struct replay *replay, uint32_t id)
{
	size_t dim = replay->inputs->dim;

	if (!replay->places[id]) {
		fill_cells(replay->inputs, &(struct piece){ replay->table, id, 1, 1, 0, dim },
			   replay->cells + replay->made * dim);
		replay->places[id] = ++replay->made;
	}
	return replay->cells + (replay->places[id] - 1) * dim;
}

static void pool_exactly(struct replay *replay, const int32_t *ids, size_t count,
			 double *restrict exact, double *restrict bounds)
{
	const struct inputs *inputs = replay->inputs;
	double roundings = count == 1 && !inputs->grain ? 0 : MAX(count, FEWEST_ROUNDINGS);
	double share = inputs->mode == XG_MODE_MEAN && count ? 1.0 / count : 1;
	size_t dim = inputs->dim;

	memset(exact, 0, dim * sizeof(*exact));
	memset(bounds, 0, dim * sizeof(*bounds));
	for (size_t i = 0; i < count; i++) {
		const float *row = row_of(replay, ids[i]);
		double weight = inputs->weighted ? weight_at(i) : share;

		if (inputs->mode == XG_MODE_MAX) {
			for (size_t j = 0; j < dim; j++)
				exact[j] = i ? MAX(exact[j], row[j]) : row[j];
			continue;
		}
		for (size_t j = 0; j < dim; j++) {
			exact[j] += weight * row[j];
			bounds[j] += fabs(weight * row[j]);
		}
	}
	for (size_t j = 0; j < dim; j++)
		bounds[j] = bounds[j] * roundings * inputs->unit + count * inputs->grain;
}

static const char *check_batch(struct replay *replay, const struct bags *bags, const float *sums)
{
	size_t dim = replay->inputs->dim, stride = replay->inputs->table_count * dim;
	double exact[dim], bounds[dim];
	static char verdict[256];

	for (size_t bag = 0; bag < bags->count; bag++) {
		const float *sum = sums + (bags->first_sample + bag) * stride + replay->table * dim;

		pool_exactly(replay, bags->ids + bags->offsets[bag],
			     bags->offsets[bag + 1] - bags->offsets[bag], exact, bounds);
		for (size_t j = 0; j < dim; j++) {
			if (fabs(sum[j] - exact[j]) <= bounds[j])
				continue;
			snprintf(verdict, sizeof(verdict),
				 "sample %zu, table %zu, column %zu is %.9g, not %.9g within %.3g",
				 bags->first_sample + bag, replay->table, j, sum[j], exact[j],
				 bounds[j]);
			return verdict;
		}
	}
	return NULL;
}

static void step_rows(struct replay *replay, const struct bags *bags, const float *gradient)
{
	size_t dim = replay->inputs->dim, stride = replay->inputs->table_count * dim;

	gradient += replay->table * dim;
	for (size_t bag = 0; bag < bags->count; bag++, gradient += stride) {
		for (int32_t i = bags->offsets[bag]; i < bags->offsets[bag + 1]; i++) {
			float *restrict row = row_of(replay, bags->ids[i]);

			for (size_t j = 0; j < dim; j++)
				row[j] -= LEARNING_RATE * gradient[j];
		}
	}
}

static const char *check_table(struct replay *replay, const float *sums, const float *gradients)
{
	const struct inputs *inputs = replay->inputs;
	size_t floats = inputs->batch * inputs->table_count * inputs->dim;
	const char *verdict = NULL;

	for (size_t step = 0; !verdict && step < inputs_steps(inputs); step++) {
		for (size_t rank = 0; !verdict && rank < inputs->ranks; rank++) {
			struct bags bags = inputs_bags(inputs, step, rank, replay->table);

			verdict = check_batch(replay, &bags, sums);
		}
		for (size_t rank = 0; inputs->training && rank < inputs->ranks; rank++) {
			struct bags bags = inputs_bags(inputs, step, rank, replay->table);

			step_rows(replay, &bags, gradients + rank * floats);
		}
	}
	return verdict;
}

/* For Python. Takes the sums of all steps, and returns NULL or a line about the first wrong one. */
const char *check_sums(const struct inputs *inputs, const float *sums)
{
	size_t floats = inputs->batch * inputs->table_count * inputs->dim;
	float *gradients = reserve(inputs->ranks * floats, sizeof(float));
	const char *verdict = NULL;

	for (size_t rank = 0; inputs->training && rank < inputs->ranks; rank++)
		fill_gradient(inputs, rank, gradients + rank * floats);
	for (size_t table = 0; !verdict && table < inputs->table_count; table++) {
		uint64_t rows = inputs->tables[table].rows;
		struct replay replay = { inputs, table, reserve(rows, sizeof(uint32_t)),
					 reserve(rows, inputs->dim * sizeof(float)), 0 };

		verdict = check_table(&replay, sums, gradients);
		release(replay.places);
		release(replay.cells);
	}
	release(gradients);
	return verdict;
}
