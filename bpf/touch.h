/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Bringing sets and lines into the CPU's cache before they are needed. BPF has no prefetch, but in
 * a loop of nothing but loads, those of many rows overlap just as well.
 */
#ifndef XG_BPF_TOUCH_H
#define XG_BPF_TOUCH_H

#include "cache.h"

#define CPU_CACHE_LINE 64

XG_INLINE __u32 *touched_at(struct work *work, __u32 index)
{
	return &work->touched[index % TOUCHED_ROWS];
}

XG_INLINE void touch_sets(struct work *work, __u32 rows)
{
#pragma nounroll
	for (__u32 i = 0; i < TOUCHED_ROWS && i < rows; i++) {
		const struct xg_set *set = lookup(&sets, set_index(work, *touched_at(work, i)));

		if (set)
			READ_ONCE(set->ways[0].row);
	}
}

/* Replaces the rows with the indexes of their lines, and notes the sets of those that have none. */
XG_INLINE void find_lines(struct work *work, __u32 rows)
{
	work->lines_found = 0;
#pragma nounroll
	for (__u32 i = 0; i < TOUCHED_ROWS && i < rows; i++) {
		/* Through memory, or the verifier would follow each of its values. */
		__u32 found = READ_ONCE(work->lines_found), row = *touched_at(work, i), way;
		const struct xg_set *set = lookup(&sets, set_index(work, row));

		for (way = 0; set && way < XG_CACHE_WAYS && set->ways[way].row != row;)
			way++;
		work->absent[(i - found) % TOUCHED_ROWS] = set_index(work, row);
		*touched_at(work, found) = line_index(work, row, way);
		work->lines_found = found + (way < XG_CACHE_WAYS);
	}
}

XG_INLINE void touch_lines(struct work *work, __u32 count)
{
	bool narrow = work->touched_words - 1 < XG_BLOCK_WORDS;

#pragma nounroll
	for (__u32 i = 0; i < TOUCHED_ROWS && i < count; i++) {
		const __u8 *line = lookup(&lines, *touched_at(work, i));

		if (!line)
			break;
		READ_ONCE(line[0]);
		READ_ONCE(line[CPU_CACHE_LINE]);
		if (narrow)
			continue;
#pragma unroll
		for (__u32 at = 2 * CPU_CACHE_LINE; at < sizeof(struct xg_line);
		     at += CPU_CACHE_LINE)
			READ_ONCE(line[at]);
		READ_ONCE(line[sizeof(struct xg_line) - 1]);
	}
}

XG_INLINE void touch_sketches(const struct work *work, __u32 count)
{
#pragma nounroll
	for (__u32 i = 0; i < TOUCHED_ROWS && i < count; i++) {
		const struct xg_sketch *sketch = lookup(&sketches, work->absent[i]);

		if (sketch)
			READ_ONCE(sketch->cells[0]);
	}
}

/* The rows are in work->touched. */
VERIFIED_ALONE int touch_rows(struct work *work, __u32 rows)
{
	if (!work || !work->job.set_count)
		return 0;
	rows = at_most(rows, TOUCHED_ROWS);
	touch_sets(work, rows);
	find_lines(work, rows);
	touch_sketches(work, rows - READ_ONCE(work->lines_found));
	touch_lines(work, READ_ONCE(work->lines_found));
	return 0;
}

VERIFIED_ALONE int touch_items(struct work *work, __u32 first)
{
	if (!work)
		return 0;
#pragma nounroll
	for (__u32 i = 0; i < TOUCHED_ROWS && first + i < work->items; i++)
		*touched_at(work, i) = item_at(work, first + i)->row;
	work->touched_words = work->frame.get.words;
	return touch_rows(work, work->items - first);
}

#endif
