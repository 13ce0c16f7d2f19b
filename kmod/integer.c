// SPDX-License-Identifier: GPL-2.0-only
#include "adders.h"
#include "soft_float.h"

static void add_term(struct xg_vector *sum, const struct xg_vector *term)
{
	__u32 lanes = 2 * term->head.words;

	if (!(term->head.flags & XG_RECORD_FLOATS)) {
		xg_add_words(sum, term);
		return;
	}
	xg_head_add(&sum->head, &term->head);
	for (__u32 i = 0; i < XG_VECTOR_LANES && i < lanes; i++)
		sum->lanes[i] = xg_float_add(sum->lanes[i], term->lanes[i]);
}

void xg_add_integer(struct xg_vector *sum, const struct xg_vector *const *terms, __u32 count)
{
	for (__u32 i = 0; i < count; i++)
		add_term(sum, terms[i]);
}
