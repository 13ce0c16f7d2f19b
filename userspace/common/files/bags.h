/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Readers of bags of row ids: from text, from a matrix, or from PyTorch's indices and offsets. */
#ifndef XG_FILES_BAGS_H
#define XG_FILES_BAGS_H

#include "io.h"

/* Bag b is ids.at[offsets.at[b]] up to ids.at[offsets.at[b + 1]]. */
struct bag_list {
	struct words offsets;
	struct words ids;
};

struct id_rules {
	uint64_t rows; /* of the table: every id must be below it */
	bool padded;
	int64_t padding; /* an id that is left out, and may be out of range */
};

struct bag_reader {
	/*
	 * Appends up to count bags to the list, which must already have its first offset. Returns
	 * how many; that is fewer only at the end of the input. If the list is NULL, it skips the
	 * bags and checks less.
	 */
	ssize_t (*read)(struct bag_reader *reader, size_t count, struct bag_list *list);
	void (*close)(struct bag_reader *reader);
	struct id_rules rules;
	uint64_t bags; /* read or passed over so far */
};

/* The paths must outlive the reader. */
struct bag_reader *bags_open_text(const struct input *input, struct id_rules rules);

/*
 * With last_offset, as with PyTorch's include_last_offset, there is one offset more than bags. If
 * the offsets have no path, the indices are a matrix, and each of its rows is a bag.
 */
struct bag_reader *bags_open_arrays(const struct input *indices, const struct input *offsets,
				    bool last_offset, struct id_rules rules);

static inline bool is_padding(const struct id_rules *rules, int64_t id)
{
	return rules->padded && id == rules->padding;
}

/* Fails for an id that is out of range. The error's text must already say where it is. */
static inline int refuse_id(const struct id_rules *rules, const char *id)
{
	bool negative = *id == '-';

	return error_set(-EINVAL, "%s: row id %s is out of range: the table has %ju rows%s%s",
			 xg_error(), id, (uintmax_t)rules->rows,
			 negative ? "; if it pads the bags, pass --padding " : "",
			 negative ? id : "");
}

#endif
