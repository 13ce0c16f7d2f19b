// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "sums.h"

#include <stdlib.h>
#include <string.h>

#include "npy.h"

int sums_open(struct sums *sums, const struct spool *spool, uint64_t bags, size_t dim)
{
	size_t row_size = dim * sizeof(float), size;
	char header[NPY_HEADER_SIZE];
	int err;

	sums->deal = spool->deal;
	sums->dim = dim;
	sums->capacity = MIN(MAX(SUMS_WINDOW / sums->deal.tables / row_size, sums->deal.batch_size),
			     spool->own_bags);
	size = MAX(sums->capacity, 1) * row_size;
	sums->window = malloc(size);
	if (!sums->window)
		return error_set(-ENOMEM, "out of memory for %zu MB of sums; use a smaller --batch",
				 size >> 20);
	/* Takes the page faults now, rather than among the lookups. */
	explicit_bzero(sums->window, size);

	if (sums->deal.rank)
		return output_attach(sums->output);
	err = output_create(sums->output, sizeof(header) + bags * row_size);
	if (err)
		return err;
	npy_format_header(header, "f4", bags, dim);
	return output_write(sums->output, header, sizeof(header), 0);
}

static int write_window(struct sums *sums)
{
	const struct deal *deal = &sums->deal;
	size_t row_size = sums->dim * sizeof(float);
	int err;

	for (size_t row = 0; row < sums->buffered; row += deal->batch_size) {
		uint64_t batch = sums->batches_written++ * deal->ranks + deal->rank;

		err = output_write(sums->output, sums->window + row * sums->dim,
				   MIN(deal->batch_size, sums->buffered - row) * row_size,
				   NPY_HEADER_SIZE + batch * deal->batch_size * row_size);
		if (err)
			return err;
	}
	sums->buffered = 0;
	return 0;
}

float *sums_next(struct sums *sums, size_t count)
{
	int err = sums->buffered + count > sums->capacity ? write_window(sums) : 0;

	if (err)
		return error_null(err);
	sums->buffered += count;
	return sums->window + (sums->buffered - count) * sums->dim;
}

int sums_close(struct sums *sums)
{
	return write_window(sums) ?: output_close(sums->output);
}

void sums_free(struct sums *sums)
{
	free(sums->window);
	sums->window = NULL;
}
