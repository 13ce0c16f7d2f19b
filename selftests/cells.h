/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Seeded rows of the kinds that real tables have, and of some that are made to hurt. */
#ifndef XG_SEEDED_CELLS_H
#define XG_SEEDED_CELLS_H

#include <string.h>

#include "lib/table/cells.h"
#include "seeded.h"

enum cell_kind {
	KIND_EVEN,
	KIND_DEAD_COLUMNS,
	KIND_SPARSE,
	KIND_ONE_HOT,
	KIND_SOFTMAX,
	KIND_DENORMAL,
	KIND_ROW_SCALES,
	KIND_COLUMN_SCALES,
	KIND_CELL_SCALES,
	KIND_CANCELLING,
	KIND_COUNT,
};

/* From below the least denormal up to where 127 of them still have a finite sum. */
static inline int any_exponent(uint64_t hash)
{
	return (int)(hash % 270) - 150;
}

static inline float seeded_cell(uint64_t *state, enum cell_kind kind, uint64_t row, uint32_t column)
{
	double cell = 2 * seeded_fraction(state) - 1;

	switch (kind) {
	case KIND_DEAD_COLUMNS:
		return (float)(column % 5 || row % 16 == 0 ? cell : cell * 1e-12);
	case KIND_SPARSE:
		return (float)(cell * seeded_below(state, 2)); /* zeros of both signs */
	case KIND_ONE_HOT:
		return row % 64 == column % 64;
	case KIND_SOFTMAX:
		return (float)exp(-60 * fabs(cell));
	case KIND_DENORMAL:
		return (float)ldexp(cell, -120 - (int)seeded_below(state, 30));
	case KIND_ROW_SCALES:
		return (float)ldexp(cell, any_exponent(row));
	case KIND_COLUMN_SCALES:
		return (float)ldexp(cell, any_exponent(xg_mix(column)));
	case KIND_CELL_SCALES:
		return (float)ldexp(cell, any_exponent(seeded_next(state)));
	case KIND_CANCELLING:
		return (float)(row % 3 ? copysign(1e20, cell) : cell);
	default:
		return (float)cell;
	}
}

static inline void seeded_row(uint64_t *state, enum cell_kind kind, float *cells, uint32_t width)
{
	uint64_t row = seeded_next(state);

	for (uint32_t column = 0; column < width; column++)
		cells[column] = seeded_cell(state, kind, row, column);
}

/* The cells that went into one output. */
struct true_sum {
	long double sum;
	long double magnitudes;
	int count;
};

static inline void true_sum_add(struct true_sum *truth, float cell)
{
	truth->sum += cell;
	truth->magnitudes += fabsf(cell);
	truth->count++;
}

/* Whether the output is within so many times 2^-24 of the sum of the cells' magnitudes. */
static inline bool within_roundings(const struct true_sum *truth, float output, double roundings)
{
	if (isnan(truth->sum) || output == (float)truth->sum)
		return !isnan(truth->sum) == !isnan(output);
	return isfinite(truth->sum) &&
	       fabsl(output - truth->sum) <= roundings * 0x1p-24 * truth->magnitudes;
}

static inline bool keeps_promise(const struct true_sum *truth, float output)
{
	return within_roundings(truth, output, truth->count > 8 ? truth->count : 8);
}

#endif
