/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* NumPy's .npy format, versions 1 to 3, for arrays of plain numbers. */
#ifndef XG_NPY_H
#define XG_NPY_H

#include "array.h"

#define NPY_HEADER_SIZE 128 /* of the files written here */

/* Describes the array of an open file, or of a member of a .npz file, of this size. */
int npy_read_header(struct array_file *npy, uint64_t file_size);

/* The header of a row-major array of type "f4", "i8" and so on: a vector if columns is 0. */
void npy_format_header(char header[NPY_HEADER_SIZE], const char *type, uint64_t rows,
		       uint64_t columns);

#endif
