// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "shard.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "common/limits.h"
#include "xgather.h"

#define WINDOW_SIZE (XG_MAX_DIM * sizeof(double))
/* Copying this many bytes of other ranks' rows costs about as much as a system call. */
#define GAP_WORTH_SKIPPING 4096
/* Rows of a column-major table turned at once: a cache line of each stays in the CPU's cache. */
#define TILE_ROWS 2048
#define HUGE_PAGE (2 << 20)

int shard_check_shape(const struct npy *file)
{
	if (file->dims != 2)
		return error_set(-EINVAL,
				 "%s: a table is rows x dim, but this array is %u-dimensional",
				 file->path, file->dims);
	if (file->kind != 'f')
		return error_set(-EINVAL,
				 "%s: holds integers; a table is float16, float32 or float64",
				 file->path);
	if (!file->shape[1] || file->shape[1] > XG_MAX_DIM)
		return error_set(-EINVAL, "%s: dim is %" PRIu64 "; it must be from 1 to %d",
				 file->path, file->shape[1], XG_MAX_DIM);
	if (file->shape[0] > max_table_rows(file->shape[1]))
		return error_set(-EINVAL, "%s: too large: rows x ceil(dim / 64) is at most 2^32",
				 file->path);
	return 0;
}

/* Huge pages halve the time to load a large shard, and spare the TLB when it is served. */
static float *allocate_values(size_t size)
{
	void *values;

	if (size < 4 * HUGE_PAGE)
		return malloc(MAX(size, 1));
	if (posix_memalign(&values, HUGE_PAGE, size))
		return NULL;
	madvise(values, size, MADV_HUGEPAGE);
	return values;
}

static void lay_out(struct shard *shard)
{
	shard->table_rows = shard->file.shape[0];
	shard->dim = shard->file.shape[1];
	shard->rows = (shard->table_rows + shard->ranks - 1 - shard->rank) / shard->ranks;
	shard->window = malloc(WINDOW_SIZE);
}

int shard_open(struct shard *shard, const char *path, unsigned int rank, unsigned int ranks)
{
	size_t size;
	int err;

	*shard = (struct shard){ .rank = rank, .ranks = ranks };
	err = npy_open(&shard->file, path) ?: shard_check_shape(&shard->file);
	if (err)
		return err;
	lay_out(shard);
	size = shard->rows * shard->dim * sizeof(float);
	shard->values = allocate_values(size);
	if (!shard->values || !shard->window)
		return error_set(-ENOMEM, "%s: out of memory for a shard of %zu MB; use more ranks",
				 path, size >> 20);
	return 0;
}

static float from_half(uint16_t half)
{
	union {
		uint32_t bits;
		float value;
	} wide = { .bits = (half & 0x7fffU) << 13 };

	/* Rebiasing by multiplication also normalises subnormals. */
	wide.value *= 0x1p112f;
	if ((half & 0x7c00) == 0x7c00)
		wide.bits |= 0x7f800000;
	wide.bits |= (half & 0x8000U) << 16;
	return wide.value;
}

/* A run of values on its way from the window to the shard. The steps count elements. */
struct run {
	size_t from, from_step;
	size_t to, to_step;
	size_t count;
};

static int narrow(struct shard *shard, struct run run)
{
	const double *in = (double *)shard->window + run.from;

	for (size_t i = 0, to = run.to; i < run.count; i++, to += run.to_step) {
		double value = in[i * run.from_step];

		shard->values[to] = value;
		if (isinf(shard->values[to]) && isfinite(value))
			return error_set(
				-EINVAL, "%s: row %zu, column %zu: %g is too large for float32",
				shard->file.path, to / shard->dim * shard->ranks + shard->rank,
				to % shard->dim, value);
	}
	return 0;
}

static int convert(struct shard *shard, struct run run)
{
	const uint16_t *halves = shard->window;
	const float *floats = shard->window;
	float *out = shard->values + run.to;

	if (shard->file.item_size == sizeof(double))
		return narrow(shard, run);
	if (shard->file.item_size == sizeof(*halves))
		for (size_t i = 0; i < run.count; i++)
			out[i * run.to_step] = from_half(halves[run.from + i * run.from_step]);
	else if (run.from_step == 1 && run.to_step == 1)
		memcpy(out, floats + run.from, run.count * sizeof(*out));
	else
		for (size_t i = 0; i < run.count; i++)
			out[i * run.to_step] = floats[run.from + i * run.from_step];
	return 0;
}

static int load_rows(struct shard *shard, uint64_t first_row)
{
	size_t dim = shard->dim, row_size = dim * shard->file.item_size, step = shard->ranks * dim;
	size_t rows = MAX(WINDOW_SIZE / (row_size * shard->ranks), 1);
	int err;

	if (row_size * (shard->ranks - 1) >= GAP_WORTH_SKIPPING)
		rows = 1;
	rows = MIN(rows, shard->rows - shard->loaded);
	err = npy_read(&shard->file, first_row * dim, (rows - 1) * step + dim, shard->window);
	for (size_t i = 0; i < rows && !err; i++, shard->loaded++)
		err = convert(shard, (struct run){ i * step, 1, shard->loaded * dim, 1, dim });
	return err;
}

static int load_tile(struct shard *shard, uint64_t first_row)
{
	size_t rows = MAX(WINDOW_SIZE / shard->file.item_size / shard->ranks, 1);
	int err;

	rows = MIN(MIN(rows, TILE_ROWS), shard->rows - shard->loaded);
	for (size_t column = 0; column < shard->dim; column++) {
		struct run run = { 0, shard->ranks, shard->loaded * shard->dim + column, shard->dim,
				   rows };

		err = npy_read(&shard->file, column * shard->table_rows + first_row,
			       (rows - 1) * shard->ranks + 1, shard->window)
			      ?: convert(shard, run);
		if (err)
			return err;
	}
	shard->loaded += rows;
	return 0;
}

int shard_load_more(struct shard *shard)
{
	uint64_t first_row = shard->loaded * shard->ranks + shard->rank;
	int err;

	if (shard->loaded == shard->rows)
		return 0;
	err = (shard->file.column_major ? load_tile : load_rows)(shard, first_row);
	if (err)
		return err;
	return shard->loaded < shard->rows;
}

int shard_read(const struct npy *file, unsigned int rank, unsigned int ranks, float *values)
{
	struct shard shard = { .values = values, .file = *file, .rank = rank, .ranks = ranks };
	int more;

	lay_out(&shard);
	if (!shard.window)
		return error_set(-ENOMEM, "%s: out of memory", file->path);
	while ((more = shard_load_more(&shard)) > 0)
		;
	free(shard.window);
	return more;
}

void shard_free(struct shard *shard)
{
	npy_close(&shard->file);
	free(shard->values);
	free(shard->window);
	*shard = (struct shard){};
}
