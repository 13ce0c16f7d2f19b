/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* NumPy's .npy format, versions 1 to 3, for arrays of plain numbers. */
#ifndef XG_NPY_H
#define XG_NPY_H

#include "io.h"

#define NPY_HEADER_SIZE 128 /* of the files written here */

struct npy {
	const char *path;
	int fd;
	char kind; /* 'f', 'i' or 'u' */
	unsigned int item_size;
	bool swapped;
	bool column_major;
	unsigned int dims;
	uint64_t shape[2]; /* the first two dimensions */
	uint64_t count;	   /* of all elements */
	uint64_t data_offset;
};

/* Succeeds only if the file holds all that its header promises. Keeps path. */
int npy_open(struct npy *npy, const char *path);

/* Does nothing to a zeroed struct, or after a failed open. */
void npy_close(struct npy *npy);

/* Reads elements in file order, into this machine's byte order. */
int npy_read(const struct npy *npy, uint64_t first, size_t count, void *out);

/* The same for any integer type, widened. */
int npy_read_integers(const struct npy *npy, uint64_t first, size_t count, int64_t *out);

/* The header of a row-major array of type "f4", "i8" and so on: a vector if columns is 0. */
void npy_format_header(char header[NPY_HEADER_SIZE], const char *type, uint64_t rows,
		       uint64_t columns);

#endif
