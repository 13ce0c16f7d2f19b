/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The cache of rows: reading and filling lines without a lock. xg_cache_policy.h picks the rows. */
#ifndef XG_BPF_CACHE_H
#define XG_BPF_CACHE_H

#include "lock.h"
#include "xg_cache_policy.h"

XG_INLINE __u32 set_index(const struct work *work, __u32 row)
{
	return work->job.first_set + xg_set_number(row, work->job.set_count);
}

XG_INLINE struct xg_set *set_of(const struct work *work, __u32 row)
{
	return work->job.set_count ? lookup(&sets, set_index(work, row)) : NULL;
}

/* A set's first way is used first. Storing those together packs a few rows into a few pages. */
XG_INLINE __u32 line_index(const struct work *work, __u32 row, __u32 way)
{
	return xg_line_index(work->job.first_set, work->job.set_count, set_index(work, row), way);
}

/* What the cache has for a row. Call line_unchanged() after using the line. */
struct line_read {
	int state;
	__u32 sequence;
	__u32 index;
	const struct xg_line *line; /* set only if it is valid */
};

XG_INLINE struct line_read begin_line_read(__u32 index, __u32 row, __u64 proof)
{
	const struct xg_line *line = lookup(&lines, index);
	__u32 sequence;

	if (!line)
		return (struct line_read){ .state = XG_LINE_INVALID };
	sequence = READ_ONCE(line->sequence);
	memory_fence(); /* pairs with the one before cache_fill() makes the sequence even */
	if (sequence % 2 || (__u32)line->vector.head.proof != (__u32)proof || line->row != row)
		return (struct line_read){ .state = XG_LINE_INVALID };
	return (struct line_read){ XG_LINE_VALID, sequence, index, line };
}

XG_INLINE bool line_unchanged(const struct xg_line *line, __u32 sequence)
{
	memory_fence(); /* pairs with the swap in cache_fill() that makes the sequence odd */
	return sequence == READ_ONCE(line->sequence);
}

XG_INLINE struct line_read cache_read(const struct work *work, __u32 row, __u64 proof)
{
	struct line_read absent = { .state = XG_LINE_INVALID };
	struct xg_set *set = set_of(work, row);
	struct xg_way *way;
	__u64 index;
	int state;

	if (!set)
		return absent;
	index = xg_find_way(set, row, proof);
	if (index == XG_CACHE_WAYS)
		return absent;
	way = xg_way_at(set, index);
	xg_credit_hit(set, work->job.ways, way);
	state = READ_ONCE(way->state);
	if (state != XG_LINE_VALID)
		return (struct line_read){ .state = state };
	return begin_line_read(line_index(work, row, index), row, proof);
}

/* Leaves a valid line's vector in work->row. */
XG_INLINE bool copy_line(struct work *work, const struct line_read *found)
{
	if (!found->line)
		return false;
	xg_vector_copy(&work->row, &found->line->vector);
	return line_unchanged(found->line, found->sequence);
}

/* Counts a miss, and returns how often the row has missed lately. */
XG_INLINE int cache_count_miss(const struct work *work, __u32 row, __u64 proof)
{
	struct xg_sketch *sketch;

	if (!work->job.set_count)
		return 0;
	if (work->frame.xg.flags & XG_FLAG_STREAM)
		return XG_STREAM_MISSES;
	sketch = lookup(&sketches, set_index(work, row));
	return sketch ? xg_count_miss(sketch, proof) : 0;
}

/* Makes a line pending for the row, if the policy admits it. */
VERIFIED_ALONE int cache_reserve(const struct work *work, __u32 row, __u64 proof, int misses)
{
	struct xg_set *set = work ? set_of(work, row) : NULL;
	struct xg_way newcomer = { .proof = proof, .row = row, .state = XG_LINE_PENDING };
	enum xg_admission admission;

	if (!set || !misses)
		return false;
	newcomer.run = work->frame.xg.nonce;
	admission = xg_admit_row(set, work->job.ways, newcomer, misses);
	if (admission == XG_ADMITTED_BY_EVICTION)
		count(work, XG_COUNT_CACHE_EVICTIONS);
	return admission != XG_REFUSED;
}

/* Stores a row, but only in a line that was reserved for it. */
VERIFIED_ALONE int cache_fill(const struct work *work, const struct xg_vector *vector, __u32 row)
{
	struct xg_set *set = work && vector ? set_of(work, row) : NULL;
	struct xg_line *line;
	struct xg_way *way;
	__u32 sequence;
	__u64 index;

	if (!set)
		return 0;
	index = xg_find_way_at_any_epoch(set, row, vector->head.proof);
	way = xg_way_at(set, index);
	if (index == XG_CACHE_WAYS || way->state == XG_LINE_INVALID ||
	    way->state == XG_LINE_VALID) {
		count(work, XG_COUNT_FILLS_REFUSED);
		return 0;
	}
	line = lookup(&lines, line_index(work, row, index));
	if (!line)
		return 0;
	sequence = READ_ONCE(line->sequence) & ~1U;
	if (__sync_val_compare_and_swap(&line->sequence, sequence, sequence + 1) != sequence)
		return 0;
	line->row = row;
	xg_vector_copy(&line->vector, vector);
	memory_fence();
	line->sequence = sequence + 2;
	memory_fence();
	way->state = XG_LINE_VALID;
	count(work, XG_COUNT_CACHE_FILLS);
	return 0;
}

/* Moves the row's line to another state, if it is in the one expected. */
VERIFIED_ALONE int cache_demote(const struct work *work, __u32 row, __u64 proof, int from, int to)
{
	struct xg_set *set = work ? set_of(work, row) : NULL;
	__u64 index;

	if (!set)
		return false;
	index = xg_find_way_at_any_epoch(set, row, proof);
	if (index == XG_CACHE_WAYS || xg_way_at(set, index)->state != from)
		return false;
	xg_way_at(set, index)->state = to;
	return true;
}

#endif
