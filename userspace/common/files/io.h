/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the file readers and writers share.  */
#ifndef XG_IO_H
#define XG_IO_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/param.h>
#include <sys/types.h>

#include "common/error.h"

/* Some editors start a UTF-8 file with this. */
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* A file that the user has named. A pipe can neither seek nor be shared, so it is copied first. */
struct input {
	const char *path;
	bool copied;
	int copy; /* a scratch file */
};

/* Returns a new descriptor, of the copy or else of a regular file. */
int input_open(const struct input *input, uint64_t *size);

/* The directory for scratch files: $TMPDIR, or else /var/tmp. */
const char *scratch_directory(void);

/* Returns the descriptor of a new file there, which has no name. purpose is as in "spool bags". */
int scratch_open(const char *purpose);

/* All of size bytes, or a failure that names path. */
int read_at(int fd, const char *path, void *data, size_t size, uint64_t offset);
int write_at(int fd, const char *path, const void *data, size_t size, uint64_t offset);

/* Whether two paths, which may be NULL, lead to one existing file. */
bool same_file(const char *a, const char *b);

/* A growing array. */
struct words {
	int64_t *at;
	size_t count;
	size_t capacity;
};

int words_reserve(struct words *words, size_t more);

static inline int words_push(struct words *words, int64_t word)
{
	if (words->count == words->capacity && words_reserve(words, 1))
		return -ENOMEM;
	words->at[words->count++] = word;
	return 0;
}

#endif
