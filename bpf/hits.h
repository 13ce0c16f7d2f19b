/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Adding cached lines straight to their slot's entry, several in one call. If a line changes
 * meanwhile, the sum is dropped, like a lost frame. That needs a stalled CPU, since a line is
 * rewritten a round trip after its eviction.
 */
#ifndef XG_BPF_HITS_H
#define XG_BPF_HITS_H

#include "cache.h"
#include "reduce.h"

/* The sum stands for a term beyond the last, as the module wants it. */
XG_INLINE const struct xg_vector *deferred_term(struct work *work, const struct xg_sum *sum,
						__u32 i)
{
	const struct xg_line *line =
		i < work->deferred.count ? lookup(&lines, work->deferred.indexes[i]) : NULL;

	return line ? &line->vector : &sum->vector;
}

VERIFIED_ALONE int widen_deferred(struct work *work, const struct xg_sum *sum)
{
#pragma nounroll
	for (__u32 i = 0; work && sum && i < XG_TERMS_AT_ONCE && i < work->deferred.count; i++)
		xg_vector_widen(&work->widened[i], deferred_term(work, sum, i));
	return 0;
}

XG_INLINE const struct xg_vector *addable_term(struct work *work, const struct xg_sum *sum, __u32 i)
{
	return sum->widened && i < work->deferred.count ? &work->widened[i]
							: deferred_term(work, sum, i);
}

XG_INLINE void accumulate_deferred(struct work *work, struct xg_sum *sum)
{
	if (!sum->head.count)
		accumulator_clear(&sum->accumulator, sum->head.words);
	else if (!sum->in_accumulator)
		spill_sum(work, sum);
	sum->in_accumulator = true;
#pragma nounroll
	for (__u32 i = 0; i < XG_TERMS_AT_ONCE && i < READ_ONCE(work->deferred.count); i++) {
		const struct xg_vector *term = addable_term(work, sum, i);

		xg_head_add(&sum->head, &term->head);
		accumulate(sum, term);
	}
}

VERIFIED_ALONE int add_deferred_lines(struct work *work, struct xg_entry *entry)
{
	struct xg_sum *sum;

	if (!work || !entry)
		return 0;
	sum = &entry->sum;
	if (sum->widened)
		widen_deferred(work, sum);
	if (use_module) {
		count_module_adds(work, work->deferred.count,
				  xg_section_add(&sum->vector, addable_term(work, sum, 0),
						 addable_term(work, sum, 1),
						 addable_term(work, sum, 2),
						 addable_term(work, sum, 3)));
	} else if (needs_accumulator(&sum->head)) {
		accumulate_deferred(work, sum);
	} else {
#pragma nounroll
		for (__u32 i = 0; i < XG_TERMS_AT_ONCE && i < work->deferred.count; i++)
			xg_add_words(&sum->vector, deferred_term(work, sum, i));
	}
	for (__u32 i = 0; i < XG_TERMS_AT_ONCE && i < READ_ONCE(work->deferred.count); i++) {
		const struct xg_line *line = lookup(&lines, work->deferred.indexes[i]);

		if (line && !line_unchanged(line, work->deferred.sequences[i]) && entry->open)
			abandon_entry(work, entry);
	}
	work->deferred.count = 0;
	return 0;
}

/* Gives an empty sum its width and format, for the accumulator to take every term. */
XG_INLINE void shape_sum(struct xg_sum *sum, const struct xg_record *term)
{
	sum->widened = !!(term->flags & XG_RECORD_HALF);
	sum->head.words = term->words << sum->widened;
	sum->head.flags = XG_RECORD_FLOATS;
}

XG_INLINE void defer_line(struct work *work, struct xg_entry *entry, const struct line_read *found)
{
	__u64 place = xg_at_most(work->deferred.count++, XG_TERMS_AT_ONCE - 1);

	work->deferred.indexes[place] = found->index;
	work->deferred.sequences[place] = found->sequence;
	if (work->deferred.count == XG_TERMS_AT_ONCE)
		add_deferred_lines(work, entry);
}

/* Returns false if the line doesn't go with the entry's vectors. Add what is deferred before
 * unlocking. */
XG_INLINE bool add_line(struct work *work, struct xg_entry *entry, const struct line_read *found)
{
	const struct xg_vector *term = &found->line->vector;
	struct xg_sum *sum = &entry->sum;
	__u32 rows = sum->head.count + work->deferred.count;

	if (rows && (rows >= XG_SLOT_ROWS || !can_add(sum, &term->head)))
		return false;
	work->counts.hits++;
	entry->waiting--;
	if (rows) {
		work->counts.merges++;
	} else if (!use_module && term->head.flags & XG_RECORD_FORMATS && work->requester.local &&
		   entry->waiting > 0) {
		shape_sum(sum, &term->head);
	} else {
		start_sum(work, sum, term, false);
		if (!line_unchanged(found->line, found->sequence))
			abandon_entry(work, entry);
		return true;
	}
	defer_line(work, entry, found);
	return true;
}

#endif
