// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <stdlib.h>

#include "recall.h"

static bool describes(const struct memo *memo, const struct target *targets, size_t count)
{
	const int64_t *id = memo ? memo->ids : NULL;

	if (!memo || memo->bag_count > count)
		return false;
	for (size_t i = 0; i < memo->bag_count; i++) {
		int64_t difference = 0;

		if (targets[i].id_count != memo->lengths[i])
			return false;
		for (size_t at = 0; at < targets[i].id_count; at++, id++)
			difference |= targets[i].ids[at] ^ *id ^ (*id >> 63);
		if (difference)
			return false;
	}
	return true;
}

/* Finds a memo for one run of targets after another. Returns how many targets have one. */
static size_t match(struct recall *recall, const struct memos *memos, const struct target *targets,
		    size_t count, const struct target *runs[XG_MAX_MEMOS])
{
	uint64_t batches = memos->batches;
	size_t matched = 0;

	for (uint64_t i = 0; i < min(batches, XG_MAX_MEMOS) && matched < count;) {
		const struct memo *memo = memos->own[i];

		if (recall->memos >> i & 1 ||
		    !describes(memo, targets + matched, count - matched)) {
			i++;
			continue;
		}
		recall->memos |= 1ULL << i;
		recall->longest_entry = memo->longest_entry;
		runs[i] = targets + matched;
		matched += memo->bag_count;
		i = 0;
	}
	return matched;
}

/* Appends targets for those ids of a run that the owners saw, or for those that they didn't. */
static struct target *select_ids(struct target *to, const struct memo *memo,
				 const struct target *run, bool seen, int64_t **room)
{
	const int64_t *id = memo->ids;
	int64_t *next = *room;

	for (size_t i = 0; i < memo->bag_count; i++) {
		const int64_t *first = next;

		for (size_t at = 0; at < run[i].id_count; at++, id++) {
			*next = run[i].ids[at];
			next += (*id >= 0) == seen;
		}
		if (next > first)
			*to++ = (struct target){ run[i].sum, first, .id_count = next - first };
	}
	*room = next;
	return to;
}

bool recall_find(struct recall *recall, struct xg_table *table, struct bump_arena *arena,
		 struct target **targets, size_t *count)
{
	struct memos *memos = table->memos;
	const struct target *runs[XG_MAX_MEMOS] = {};
	size_t matched = match(recall, memos, *targets, *count, runs), id_count = 0;
	struct target *sorted, *next;
	int64_t *ids, *end;

	memos->batches_of_a_step = memos->batches ?: 1;
	if (!matched)
		return true;
	for (size_t i = 0; i < matched; i++)
		id_count += (*targets)[i].id_count;
	ids = bump_take(arena, id_count + 1, sizeof(*ids));
	next = sorted = bump_take(arena, *count + matched, sizeof(*sorted));
	if (!ids || !sorted)
		return false;
	end = ids + id_count;
	for (int i = 0; i < XG_MAX_MEMOS; i++)
		next = runs[i] ? select_ids(next, memos->own[i], runs[i], true, &ids) : next;
	recall->target_count = next - sorted;
	recall->complete = matched == *count;
	for (int i = 0; i < XG_MAX_MEMOS && ids < end; i++)
		next = runs[i] ? select_ids(next, memos->own[i], runs[i], false, &ids) : next;
	next = mempcpy(next, *targets + matched, (*count - matched) * sizeof(*next));
	*targets = sorted;
	*count = next - sorted;
	return true;
}

/* A batch's asks for one owner get their serials in order. */
static int in_order_sent(const void *a, const void *b)
{
	const struct memo_piece *first = *(const struct memo_piece *const *)a;
	const struct memo_piece *second = *(const struct memo_piece *const *)b;

	return first->requester - second->requester
		       ?: first->head.memo - second->head.memo
		       ?: (int32_t)(first->serial - second->serial)
		       ?: first->place - second->place;
}

bool recollection_init(struct recollection *recollection, const struct xg_table *table,
		       struct bump_arena *arena)
{
	const struct memo_piece *newest = table->memos->pieces, **pieces;
	size_t count = 0;

	for (const struct memo_piece *piece = newest; piece; piece = piece->older)
		count++;
	pieces = bump_take(arena, count, sizeof(void *));
	if (!pieces)
		return false;
	*recollection = (struct recollection){ pieces, count };
	for (const struct memo_piece *piece = newest; piece; piece = piece->older)
		pieces[--count] = piece;
	qsort(pieces, recollection->left, sizeof(void *), in_order_sent);
	return true;
}

bool recollection_take(struct recollection *recollection, int requester, uint64_t memos,
		       struct list *list, const struct entry_format *whole)
{
	const struct memo_piece *previous = NULL;

	for (; recollection->left && (*recollection->pieces)->requester <= requester;
	     recollection->left--) {
		const struct memo_piece *piece = *recollection->pieces++;
		struct entry_format format = piece_format(&piece->head);

		/* An ask comes again after a loss. */
		if (piece->requester < requester || !(memos >> (piece->head.memo - 1) & 1) ||
		    (previous && !in_order_sent(&previous, &piece)))
			continue;
		if (!entries_append(list, whole, piece->packed, &format, UINT64_MAX))
			return false;
		previous = piece;
	}
	return true;
}
