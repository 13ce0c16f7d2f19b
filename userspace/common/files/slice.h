/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A rank's run of rows from a .npy file, and from an output of the same shape and type. */
#ifndef XG_SLICE_H
#define XG_SLICE_H

#include "npy.h"
#include "output.h"

struct slice {
	struct array_file npy;
	char type[3]; /* as in "u4" */
	size_t row_bytes;
	uint64_t first;
	size_t rows;
	size_t loaded;
	char *data;
};

/* Takes a vector or a row-major matrix. The ranks' slices are in order, and as even as can be. */
int slice_open(struct slice *slice, const char *path, unsigned int rank, unsigned int ranks);

/* Reads the next few megabytes into data. Returns 1 while there are more. */
int slice_load_more(struct slice *slice);

/* Creates a named output, with its header. */
int slice_create_output(const struct slice *slice, struct output *output);

int slice_write(const struct slice *slice, struct output *output);

/* Safe on a zeroed struct. */
void slice_free(struct slice *slice);

#endif
