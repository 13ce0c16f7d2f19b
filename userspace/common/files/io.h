/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the file readers and writers share. On failure they return -1 with one line in error. */
#ifndef XG_IO_H
#define XG_IO_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/param.h>
#include <sys/types.h>

#define ERROR_SIZE 1024

void set_error(char error[ERROR_SIZE], const char *format, ...)
	__attribute__((format(printf, 2, 3)));
#define fail_with(error, ...) (set_error(error, __VA_ARGS__), -1)

/* Returns a descriptor. Refuses a pipe, which can neither seek nor be read by several ranks. */
int open_regular(const char *path, uint64_t *size, char *error);

/* All of size bytes, or a failure that names path. */
int read_at(int fd, const char *path, void *data, size_t size, uint64_t offset, char *error);
int write_at(int fd, const char *path, const void *data, size_t size, uint64_t offset, char *error);

/* Whether two paths, which may be NULL, lead to one existing file. */
bool same_file(const char *a, const char *b);

/* The format that a file's first bytes announce, as in "a gzip file", or NULL. */
const char *known_format(const void *start, size_t size);

/* A growing array. */
struct words {
	int64_t *at;
	size_t count;
	size_t capacity;
};

int words_reserve(struct words *words, size_t more, char *error);

static inline int words_push(struct words *words, int64_t word, char *error)
{
	if (words->count == words->capacity && words_reserve(words, 1, error))
		return -1;
	words->at[words->count++] = word;
	return 0;
}

#endif
