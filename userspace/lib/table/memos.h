/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * When a table is split by columns, each id goes to every column group, and the ids cost as much as
 * the vectors. An update nearly always repeats the ids of a lookup. So a requester and its owners
 * all keep a numbered memo of a batch's ids until the table changes, and the update names that.
 *
 * Any channel may add to the memos while an update reads them. What has been added never changes.
 */
#ifndef XG_MEMOS_H
#define XG_MEMOS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "xg_wire.h"

/* The requester's: the bags of one batch that aren't empty. */
struct memo {
	uint32_t longest_entry;
	size_t bag_count;
	uint32_t *lengths;
	int64_t ids[]; /* complemented if the host's cache had the row, so that no owner saw it */
};

/* An owner has the same ids as the pieces in which they came. */
struct memo_piece {
	struct memo_piece *older;
	uint16_t requester;
	uint32_t serial; /* of its ask */
	uint16_t place;	 /* in that ask */
	struct xg_piece head;
	uint8_t packed[];
};

struct memos {
	_Atomic uint64_t batches;	    /* since the table last changed */
	_Atomic uint64_t batches_of_a_step; /* the latest; 0 until the table has been trained */
	struct memo *_Atomic own[XG_MAX_MEMOS];
	struct memo_piece *_Atomic pieces;
};

/* Counts a batch, and returns its memo's number from 1, or 0 if it is to have none. */
uint32_t memos_next_number(struct memos *memos);
/* Returns false if there is no memory. */
bool memos_keep_piece(struct memos *memos, const struct memo_piece *piece, const uint8_t *packed,
		      size_t bytes);
void memos_clear(struct memos *memos);

#endif
