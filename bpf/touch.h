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

/* Notes the line of a row whose set is at hand, and returns how many it noted. */
XG_INLINE __u32 note_line(struct work *work, __u32 row, __u32 place)
{
	const struct xg_set *set = lookup(&sets, set_index(work, row));
	const struct xg_sketch *sketch;

	for (__u32 way = 0; set && way < XG_CACHE_WAYS; way++) {
		if (set->ways[way].row != row)
			continue;
		*touched_at(work, place) = line_index(work, row, way);
		return 1;
	}
	sketch = lookup(&sketches, set_index(work, row));
	if (sketch)
		READ_ONCE(sketch->cells[0]);
	return 0;
}

/* The rows are in work->touched, where their lines' indexes replace them. */
VERIFIED_ALONE int touch_rows(struct work *work, __u32 rows)
{
	__u32 found = 0;
	bool narrow;

	if (!work || !work->job.set_count)
		return 0;
#pragma nounroll
	for (__u32 i = 0; i < TOUCHED_ROWS && i < rows; i++) {
		const struct xg_set *set = lookup(&sets, set_index(work, *touched_at(work, i)));

		/* An array's elements aren't aligned to the CPU's lines. */
		if (set) {
			READ_ONCE(set->ways[0].row);
			READ_ONCE(set->ways[XG_CACHE_WAYS - 1].row);
		}
	}
	work->lines_found = 0;
#pragma nounroll
	for (__u32 i = 0; i < TOUCHED_ROWS && i < rows; i++) {
		found = READ_ONCE(work->lines_found);
		work->lines_found = found + note_line(work, *touched_at(work, i), found);
	}
	found = READ_ONCE(work->lines_found);
	narrow = work->touched_words - 1 < XG_BLOCK_WORDS;
#pragma nounroll
	for (__u32 i = 0; i < TOUCHED_ROWS && i < found; i++) {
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
