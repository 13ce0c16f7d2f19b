// SPDX-License-Identifier: GPL-2.0-only
#include "adders.h"

void xg_add_integer(struct xg_vector *sum, const struct xg_vector *term)
{
	if (term->head.flags & XG_RECORD_IEEE)
		xg_float_vector_add(sum, term);
	else
		xg_vector_add(sum, term);
}
