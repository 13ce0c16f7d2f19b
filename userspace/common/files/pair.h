/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A table's .npy file and that of its optimiser state, which change together. Both end with the
 * stamp of their save, after the array. Renaming the table's file is what commits a save. Around
 * that moment the old and new states are "parked" as PATH.STAMP, so
 * PATH never belongs to the wrong table.
 */
#ifndef XG_PAIR_H
#define XG_PAIR_H

#include "array.h"
#include "output.h"

#define STAMP_SIZE 16

struct pair {
	struct array_file table;
	struct array_file state;
	uint64_t stamp; /* 0 for files that have none */
	char parked[PATH_MAX];
};

/* It keeps pointers to the paths. state_path may be NULL. Close the pair also after a failure. */
int pair_open(struct pair *pair, const char *path, const char *state_path);
void pair_close(struct pair *pair);

int pair_write_stamp(struct output *output, uint64_t stamp, uint64_t offset);

/* Takes the place of output_commit() for both. */
int pair_commit(struct output *table, struct output *state, uint64_t stamp);

#endif
