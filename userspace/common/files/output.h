/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A file that appears whole or not at all: written under a temporary name, and then renamed. */
#ifndef XG_OUTPUT_H
#define XG_OUTPUT_H

#include <limits.h>

#include "io.h"

struct output {
	const char *path;
	char target[PATH_MAX];	  /* where path leads, if it is a symbolic link */
	char temporary[PATH_MAX]; /* empty when there is nothing to remove */
	mode_t mode;		  /* of the file to be replaced, or 0 */
	bool open;
	int fd;
};

/*
 * Chooses the names, and touches no file. Processes that write one output together pass the same
 * id. The path must outlive the output.
 */
int output_name(struct output *output, const char *path, uint64_t id);

/* One process creates the file, and reserves size bytes of disk. The others then attach to it. */
int output_create(struct output *output, uint64_t size);
int output_attach(struct output *output);

int output_write(struct output *output, const void *data, size_t size, uint64_t offset);

/* Every process closes, which waits for the disk. Then one commits. */
int output_close(struct output *output);
int output_commit(struct output *output);

/* Whether two paths name one file, which need not exist yet. */
bool same_place(const char *a, const char *b);

/* Whether two outputs that have been created would replace the same file. */
bool output_same_target(const struct output *a, const struct output *b);

/* Removes what was not committed. Safe on a zeroed struct. */
void output_discard(struct output *output);

/* Where symbolic links lead, whether or not a file is there.  Sets no text. */
int follow_links(const char *path, char target[PATH_MAX]);

/* Renames within one directory, and returns once the new name is on disk. */
int rename_durably(const char *from, const char *to);

#endif
