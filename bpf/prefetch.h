/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Bringing sets and lines into the CPU's cache before they are needed. BPF has no prefetch
 * instruction, but in a loop that only loads, the CPU overlaps the cache misses of many rows.
 */
#ifndef XG_BPF_PREFETCH_H
#define XG_BPF_PREFETCH_H

#include "cache.h"

#define CPU_CACHE_LINE 64

XG_INLINE __u32 *prefetch_row_at(struct work *work, __u32 index)
{
	return &work->prefetch.rows[index % PREFETCH_ROWS];
}

XG_INLINE void prefetch_sets(struct work *work, __u32 rows)
{
#pragma nounroll
	for (__u32 i = 0; i < PREFETCH_ROWS && i < rows; i++) {
		const struct xg_set *set =
			lookup(&sets, set_index(work, *prefetch_row_at(work, i)));

		if (set)
			READ_ONCE(set->ways[0].row);
	}
}

/* Replaces the rows with the indexes of their lines, and notes the sets of those that have none. */
XG_INLINE void find_lines(struct work *work, __u32 rows)
{
	work->prefetch.lines_found = 0;
#pragma nounroll
	for (__u32 i = 0; i < PREFETCH_ROWS && i < rows; i++) {
		/* The count stays in memory, or the verifier would follow each of its values. */
		__u32 found = READ_ONCE(work->prefetch.lines_found),
		      row = *prefetch_row_at(work, i), way;
		const struct xg_set *set = lookup(&sets, set_index(work, row));

		for (way = 0; set && way < XG_CACHE_WAYS && set->ways[way].row != row;)
			way++;
		work->prefetch.absent_sets[(i - found) % PREFETCH_ROWS] = set_index(work, row);
		*prefetch_row_at(work, found) = line_index(work, row, way);
		work->prefetch.lines_found = found + (way < XG_CACHE_WAYS);
	}
}

XG_INLINE void prefetch_lines(struct work *work, __u32 count)
{
	bool narrow = work->prefetch.words - 1 < XG_BLOCK_WORDS;

#pragma nounroll
	for (__u32 i = 0; i < PREFETCH_ROWS && i < count; i++) {
		const __u8 *line = lookup(&lines, *prefetch_row_at(work, i));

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

XG_INLINE void prefetch_sketches(const struct work *work, __u32 count)
{
#pragma nounroll
	for (__u32 i = 0; i < PREFETCH_ROWS && i < count; i++) {
		const struct xg_sketch *sketch = lookup(&sketches, work->prefetch.absent_sets[i]);

		if (sketch)
			READ_ONCE(sketch->cells[0]);
	}
}

VERIFIED_ALONE int prefetch_rows(struct work *work, __u32 rows)
{
	if (!work || !work->job.set_count)
		return 0;
	rows = xg_at_most(rows, PREFETCH_ROWS);
	prefetch_sets(work, rows);
	find_lines(work, rows);
	prefetch_sketches(work, rows - READ_ONCE(work->prefetch.lines_found));
	prefetch_lines(work, READ_ONCE(work->prefetch.lines_found));
	return 0;
}

/* Keeps the record's row if it has a fill. A branch here would be hard to predict. */
XG_INLINE void prefetch_note_record(struct work *work, const struct xg_vector *record)
{
	*prefetch_row_at(work, work->prefetch.rows_noted) = *address_in(record);
	work->prefetch.rows_noted += (record->head.fill + 15) / 16;
}

XG_INLINE void prefetch_noted_rows(struct work *work)
{
	work->prefetch.words = record_at(work, 0)->head.words;
	if (work->prefetch.rows_noted)
		prefetch_rows(work, work->prefetch.rows_noted);
}

VERIFIED_ALONE int prefetch_items(struct work *work, __u32 first)
{
	if (!work)
		return 0;
#pragma nounroll
	for (__u32 i = 0; i < PREFETCH_ROWS && first + i < work->unpacked.item_count; i++)
		*prefetch_row_at(work, i) = wanted_at(work, first + i)->address;
	work->prefetch.words = work->unpacked.words;
	return prefetch_rows(work, work->unpacked.item_count - first);
}

#endif
