// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "slice.h"

#include <stdlib.h>
#include <sys/mman.h>

#define STEP_BYTES (16 << 20)
#define HUGE_PAGE (2 << 20)

static uint64_t columns(const struct array_file *npy)
{
	return npy->dims == 2 ? npy->shape[1] : 0;
}

static uint64_t first_row(uint64_t rows, unsigned int rank, unsigned int ranks)
{
	return rows / ranks * rank + MIN(rows % ranks, rank);
}

int slice_open(struct slice *slice, const char *path, unsigned int rank, unsigned int ranks)
{
	const struct array_file *npy = &slice->npy;
	int err;

	*slice = (struct slice){};
	err = array_open(&slice->npy, path);
	if (err)
		return err;
	if (npy->dims != 1 && npy->dims != 2)
		return error_set(-EINVAL,
				 "%s: has %u dimensions; reshape it to one row for each key", path,
				 npy->dims);
	if (npy->kind == 'b')
		return error_set(-EINVAL, "%s: holds bfloat16, which a .npy output can't", path);
	if (npy->dims == 2 && !columns(npy))
		return error_set(-EINVAL, "%s: its rows are empty", path);
	if (npy->column_major && columns(npy) > 1 && npy->shape[0] > 1)
		return error_set(-EINVAL, "%s: is column-major; save numpy.ascontiguousarray of it",
				 path);
	if (__builtin_mul_overflow(columns(npy) ?: 1, npy->item_size, &slice->row_bytes))
		return error_set(-EINVAL, "%s: its rows are too long", path);
	slice->type[0] = npy->kind;
	slice->type[1] = '0' + npy->item_size;
	slice->first = first_row(npy->shape[0], rank, ranks);
	slice->rows = first_row(npy->shape[0], rank + 1, ranks) - slice->first;
	return 0;
}

static int allocate(struct slice *slice)
{
	size_t size = slice->rows * slice->row_bytes;

	if (posix_memalign((void **)&slice->data, HUGE_PAGE, size + 1))
		return error_set(-ENOMEM,
				 "%s: out of memory for this rank's %zu MB; use more ranks",
				 slice->npy.path, size >> 20);
	madvise(slice->data, size, MADV_HUGEPAGE);
	return 0;
}

int slice_load_more(struct slice *slice)
{
	size_t rows = MIN(STEP_BYTES / slice->row_bytes + 1, slice->rows - slice->loaded);
	size_t items = columns(&slice->npy) ?: 1;
	int err;

	err = (slice->data ? 0 : allocate(slice))
		      ?: array_read(&slice->npy, (slice->first + slice->loaded) * items,
				    rows * items, slice->data + slice->loaded * slice->row_bytes);
	if (err)
		return err;
	slice->loaded += rows;
	return slice->loaded < slice->rows;
}

int slice_create_output(const struct slice *slice, struct output *output)
{
	char header[NPY_HEADER_SIZE];

	npy_format_header(header, slice->type, slice->npy.shape[0], columns(&slice->npy));
	return output_create(output, sizeof(header) + slice->npy.shape[0] * slice->row_bytes)
		       ?: output_write(output, header, sizeof(header), 0);
}

int slice_write(const struct slice *slice, struct output *output)
{
	return output_write(output, slice->data, slice->rows * slice->row_bytes,
			    NPY_HEADER_SIZE + slice->first * slice->row_bytes)
		       ?: output_close(output);
}

void slice_free(struct slice *slice)
{
	array_close(&slice->npy);
	free(slice->data);
	slice->data = NULL;
}
