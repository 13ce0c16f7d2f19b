/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Readers of bags of row ids, from text or from PyTorch's indices and offsets. */
#ifndef XG_FILES_BAGS_H
#define XG_FILES_BAGS_H

#include "io.h"

/* Bag b is ids.at[offsets.at[b]] up to ids.at[offsets.at[b + 1]]. */
struct bag_list {
	struct words offsets;
	struct words ids;
};

struct bag_reader {
	/*
	 * Appends up to count bags to the list, which must already have its first offset. Returns
	 * how many; that is fewer only at the end of the input. If the list is NULL, it skips the
	 * bags and checks less.
	 */
	ssize_t (*read)(struct bag_reader *reader, size_t count, struct bag_list *list);
	void (*close)(struct bag_reader *reader);
	uint64_t rows; /* of the table: every id must be below it */
	uint64_t bags; /* read or passed over so far */
};

/* The paths must outlive the reader. */
struct bag_reader *bags_open_text(const char *path, uint64_t rows);

/* With last_offset, as with PyTorch's include_last_offset, there is one offset more than bags. */
struct bag_reader *bags_open_arrays(const char *indices, const char *offsets, bool last_offset,
				    uint64_t rows);

#endif
