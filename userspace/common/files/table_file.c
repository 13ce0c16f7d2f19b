// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "table_file.h"

#include <inttypes.h>
#include <math.h>

#include "common/limits.h"
#include "xgather.h"

#define WINDOW_CELLS 8192

int table_file_check(const struct array_file *file)
{
	if (file->dims != 2)
		return error_set(-EINVAL,
				 "%s: a table is rows x dim, but this array is %u-dimensional",
				 file->path, file->dims);
	if (!array_has_floats(file))
		return error_set(
			-EINVAL,
			"%s: holds integers; a table is float16, bfloat16, float32 or float64",
			file->path);
	if (!file->shape[1] || file->shape[1] > XG_MAX_DIM)
		return error_set(-EINVAL, "%s: dim is %" PRIu64 "; it must be from 1 to %d",
				 file->path, file->shape[1], XG_MAX_DIM);
	if (file->shape[0] > max_table_rows(file->shape[1]))
		return error_set(-EINVAL, "%s: too large: rows x ceil(dim / 64) is at most 2^32",
				 file->path);
	return 0;
}

static float from_half(uint16_t half, char kind)
{
	union {
		uint32_t bits;
		float value;
	} wide = { .bits = (half & 0x7fffU) << 13 };

	if (kind == 'b') {
		wide.bits = (uint32_t)half << 16;
		return wide.value;
	}
	/* Rebiasing by multiplication also normalises subnormals. */
	wide.value *= 0x1p112f;
	if ((half & 0x7c00) == 0x7c00)
		wide.bits |= 0x7f800000;
	wide.bits |= (half & 0x8000U) << 16;
	return wide.value;
}

/* Some rows on their way into memory. */
struct reading {
	const struct array_file *file;
	uint64_t first_row;
	void *cells;
	bool halves;
};

/* Cells that are adjacent in the file. */
struct run {
	uint64_t from;
	size_t to;
	size_t to_step;
	size_t count;
};

static int narrow(const struct reading *reading, const double *values, struct run run)
{
	uint64_t dim = reading->file->shape[1];
	float *cells = reading->cells;

	for (size_t i = 0, to = run.to; i < run.count; i++, to += run.to_step) {
		cells[to] = (float)values[i];
		if (isinf(cells[to]) && isfinite(values[i]))
			return error_set(-EINVAL,
					 "%s: row %" PRIu64 ", column %" PRIu64
					 ": %g is too large for float32",
					 reading->file->path, reading->first_row + to / dim,
					 to % dim, values[i]);
	}
	return 0;
}

static int read_window(const struct reading *reading, struct run run)
{
	union {
		uint16_t halves[WINDOW_CELLS];
		float floats[WINDOW_CELLS];
		double doubles[WINDOW_CELLS];
	} window;
	unsigned int item_size = reading->file->item_size;
	int err = array_read(reading->file, run.from, run.count, &window);

	if (err || item_size == sizeof(double))
		return err ?: narrow(reading, window.doubles, run);
	for (size_t i = 0, to = run.to; i < run.count; i++, to += run.to_step) {
		if (reading->halves)
			((uint16_t *)reading->cells)[to] = window.halves[i];
		else if (item_size == sizeof(float))
			((float *)reading->cells)[to] = window.floats[i];
		else
			((float *)reading->cells)[to] =
				from_half(window.halves[i], reading->file->kind);
	}
	return 0;
}

static int read_in_order(const struct reading *reading, size_t rows)
{
	const struct array_file *file = reading->file;
	uint64_t first = reading->first_row * file->shape[1];
	size_t count = rows * file->shape[1];
	int err = 0;

	if (reading->halves || file->item_size == sizeof(float))
		return array_read(file, first, count, reading->cells);
	for (size_t at = 0; at < count && !err; at += WINDOW_CELLS)
		err = read_window(reading,
				  (struct run){ first + at, at, 1, MIN(WINDOW_CELLS, count - at) });
	return err;
}

/* A few rows at a time, so that a cache line of each stays in the CPU's cache. */
static int read_transposed(const struct reading *reading, size_t rows)
{
	const uint64_t *shape = reading->file->shape;
	int err = 0;

	for (size_t row = 0; row < rows; row += WINDOW_CELLS)
		for (size_t column = 0; column < shape[1] && !err; column++)
			err = read_window(
				reading, (struct run){ column * shape[0] + reading->first_row + row,
						       row * shape[1] + column, shape[1],
						       MIN(WINDOW_CELLS, rows - row) });
	return err;
}

static int read_rows(struct reading reading, size_t rows)
{
	return (reading.file->column_major ? read_transposed : read_in_order)(&reading, rows);
}

int table_file_read(const struct array_file *file, uint64_t first_row, size_t rows, float *cells)
{
	return read_rows((struct reading){ file, first_row, cells, false }, rows);
}

int table_file_read_halves(const struct array_file *file, uint64_t first_row, size_t rows,
			   uint16_t *cells)
{
	return read_rows((struct reading){ file, first_row, cells, true }, rows);
}
