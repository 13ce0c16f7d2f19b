/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* How an update uses the memos of a table's lookups, in place of sending their ids again. */
#ifndef XG_RECALL_H
#define XG_RECALL_H

#include "lib/lookup/list.h"

/* The sender's side. */
struct recall {
	uint64_t memos; /* a bit for each number, from 1 */
	uint32_t longest_entry;
	size_t target_count; /* that those memos describe, in the order of their numbers */
	bool complete;	     /* every other id is of a row that the host's cache had */
};

/*
 * Replaces some targets by those that the table's memos describe, and then by targets for the rest
 * of their ids. Returns false if there is no memory.
 */
bool recall_find(struct recall *recall, struct xg_table *table, struct bump_arena *arena,
		 struct target **targets, size_t *count);

/* The owner's side: its pieces in order, and how far it has got through the requesters. */
struct recollection {
	const struct memo_piece **pieces;
	size_t left;
};

bool recollection_init(struct recollection *recollection, const struct xg_table *table,
		       struct bump_arena *arena);
/*
 * Adds the entries of some of a requester's memos to an empty list that has room for `whole`.
 * Requesters must come in order. Returns false if the entries don't fit.
 */
bool recollection_take(struct recollection *recollection, int requester, uint64_t memos,
		       struct list *list, const struct entry_format *whole);

#endif
