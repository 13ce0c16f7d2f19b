/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* An array of plain numbers in a .npy, .npz or .safetensors file. */
#ifndef XG_ARRAY_H
#define XG_ARRAY_H

#include <limits.h>

#include "io.h"

struct array_file {
	const char *path;
	int fd;
	struct npz_member *member; /* in a .npz file, offsets count from the start of this */
	char kind;		   /* 'f', 'i', 'u', or 'b' for bfloat16 */
	unsigned int item_size;
	bool swapped;
	bool column_major;
	unsigned int dims;
	uint64_t shape[2]; /* the first two dimensions */
	uint64_t count;	   /* of all elements */
	uint64_t data_offset;
};

/*
 * Succeeds only if the file holds all that its header promises. Keeps path, which is FILE:NAME for
 * one array of several.
 */
int array_open(struct array_file *array, const char *path);
int array_open_input(struct array_file *array, const struct input *input);

/* Does nothing to a zeroed struct, or after a failed open. */
void array_close(struct array_file *array);

/* Copies the FILE of FILE:NAME, and returns NAME or NULL. A file's own name may have colons. */
const char *array_split_path(const char *path, char file[PATH_MAX]);

static inline bool array_has_floats(const struct array_file *array)
{
	return array->kind == 'f' || array->kind == 'b';
}

/* Reads elements in file order, into this machine's byte order. */
int array_read(const struct array_file *array, uint64_t first, size_t count, void *out);

/* The same for integers of any type, and for float32 and float64 values that are whole. */
int array_read_integers(const struct array_file *array, uint64_t first, size_t count, int64_t *out);

/* The rest is for the readers of each format. */

int array_read_bytes(const struct array_file *array, void *data, size_t size, uint64_t offset);

/* Appends to the shape, which starts with no dimensions. Is false if the count overflows. */
bool array_add_dimension(struct array_file *array, uint64_t extent);

/* Picks the array that the user has named, or the only one, as a file's names are offered. */
struct array_choice {
	const char *wanted; /* or NULL */
	bool found;
	size_t count;
	size_t listed;
	char names[600];
};

/* Whether to take this one. */
bool array_choice_offer(struct array_choice *choice, const char *name);
int array_choice_check(const struct array_choice *choice, const char *path);

#endif
