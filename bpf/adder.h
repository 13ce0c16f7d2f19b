/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Adding vectors to a sum. Floats are added by the kernel module if it is loaded, and otherwise in
 * an accumulator, so the last bits may differ. A sum of one vector is left as it came.
 */
#ifndef XG_BPF_ADDER_H
#define XG_BPF_ADDER_H

#include "accumulator.h"
#include "work.h"

#include "xg_kfunc.h"

#ifdef XG_WITHOUT_MODULE
#define xg_section_begin() ((struct xg_fpu_section *)0)
#define xg_section_end(section) 0
#define xg_section_add(...) 0
#endif

/* A sum of bfloat16 vectors is kept as floats, in twice as many words. */
XG_INLINE bool can_add(const struct xg_sum *sum, const struct xg_record *term)
{
	__u32 format = sum->widened ? XG_RECORD_HALF : sum->head.flags & XG_RECORD_FORMATS;

	return sum->head.words == term->words << (sum->widened & 1) &&
	       format == (term->flags & XG_RECORD_FORMATS) &&
	       sum->head.count + term->count <= XG_SLOT_ROWS;
}

/* The vector in a format that the adders take. That may need room. */
XG_INLINE const struct xg_vector *addable(const struct xg_vector *term, struct xg_vector *room)
{
	if (!(term->head.flags & XG_RECORD_HALF))
		return term;
	xg_vector_widen(room, term);
	return room;
}

/* All the adds of one frame share a section. */
XG_INLINE struct xg_fpu_section *begin_adding(void)
{
	return use_module ? xg_section_begin() : NULL;
}

XG_INLINE void end_adding(const struct work *work, struct xg_fpu_section *section)
{
	if (section && xg_section_end(section))
		count(work, XG_COUNT_FPU_SECTIONS);
}

XG_INLINE bool needs_accumulator(const struct xg_record *head)
{
	return !use_module && head->flags & XG_RECORD_FLOATS;
}

/* The first term also empties the accumulator. */
VERIFIED_ALONE int accumulate(struct xg_sum *sum, const struct xg_vector *term)
{
	if (!sum || !term)
		return 0;
	if (!sum->in_accumulator)
		accumulator_clear(&sum->accumulator, term->head.words);
	sum->in_accumulator = true;
	accumulator_add(&sum->accumulator, term->lanes, term->head.words);
	return 0;
}

/* Moves a sum's first vector into the accumulator, whose memory it shares. */
VERIFIED_ALONE int spill_sum(struct work *work, struct xg_sum *sum)
{
	if (!work || !sum)
		return 0;
	xg_vector_copy(&work->spilled, &sum->vector);
	return accumulate(sum, &work->spilled);
}

/* The sum keeps its slot and generation. If more is sure to follow, a copy would be wasted. */
XG_INLINE void start_sum(struct work *work, struct xg_sum *sum, const struct xg_vector *first,
			 bool more_follows)
{
	struct xg_record head;

	sum->widened = !!(first->head.flags & XG_RECORD_HALF);
	first = addable(first, work->widened);
	head = first->head;
	head.slot = sum->head.slot;
	head.fill = 0;
	head.generation = sum->head.generation;
	sum->in_accumulator = false;
	if (more_follows && needs_accumulator(&head))
		accumulate(sum, first);
	else
		xg_vector_copy(&sum->vector, first);
	sum->head = head;
}

XG_INLINE void count_module_adds(const struct work *work, __u32 terms, bool in_simd)
{
	count_for(work->job.index, XG_COUNT_MODULE_ADDS, terms);
	if (in_simd)
		count_for(work->job.index, XG_COUNT_SIMD_ADDS, terms);
}

XG_INLINE void add_to_sum(struct work *work, struct xg_sum *sum, const struct xg_vector *term)
{
	term = addable(term, work->widened);
	if (needs_accumulator(&term->head)) {
		if (!sum->in_accumulator)
			spill_sum(work, sum);
		xg_head_add(&sum->head, &term->head);
		accumulate(sum, term);
	} else if (use_module) {
		struct xg_vector *own __attribute__((unused)) = &sum->vector;

		count_module_adds(work, 1, xg_section_add(own, term, own, own, own));
	} else {
		xg_add_words(&sum->vector, term);
	}
}

VERIFIED_ALONE int round_sum(struct work *work, const struct xg_sum *sum)
{
	if (!work || !sum)
		return 0;
	work->finished.head = sum->head;
	accumulator_round(&sum->accumulator, work->finished.lanes, sum->head.words);
	return 0;
}

VERIFIED_ALONE int narrow_sum(struct work *work, const struct xg_sum *sum)
{
	const struct xg_vector *floats;

	if (!work || !sum)
		return 0;
	floats = &sum->vector;
	if (!use_module && sum->in_accumulator) {
		work->finished.head = sum->head;
		accumulator_round_to_half(&sum->accumulator, work->finished.lanes, sum->head.words);
		floats = &work->finished;
	}
	xg_vector_narrow(&work->finished, floats);
	return 0;
}

/* The sum as it leaves. */
XG_INLINE const struct xg_vector *finish_sum(struct work *work, const struct xg_sum *sum)
{
	if (sum->widened)
		narrow_sum(work, sum);
	else if (!use_module && sum->in_accumulator)
		round_sum(work, sum);
	else
		return &sum->vector;
	return &work->finished;
}

#endif
