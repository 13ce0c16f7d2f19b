/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Reads runs of whole rows from a table's file, in row-major order whatever the file's is. */
#ifndef XG_TABLE_FILE_H
#define XG_TABLE_FILE_H

#include "array.h"

/* Whether a file holds a table. */
int table_file_check(const struct array_file *file);

/* The storage that keeps a file's cells narrow. */
static inline enum xg_storage table_file_storage(const struct array_file *file)
{
	if (file->kind == 'b')
		return XG_STORAGE_BFLOAT16;
	return file->item_size == sizeof(uint16_t) ? XG_STORAGE_FLOAT16 : XG_STORAGE_FLOAT32;
}

/* As float32. A finite value that is too large for that is an error. */
int table_file_read(const struct array_file *file, uint64_t first_row, size_t rows, float *cells);

/* From a float16 or bfloat16 file, as they are. */
int table_file_read_halves(const struct array_file *file, uint64_t first_row, size_t rows,
			   uint16_t *cells);

#endif
