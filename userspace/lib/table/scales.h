/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * At fixed precision a cell counts as a whole number of its column's unit, so that sums don't
 * depend on their order. The unit follows the largest exponent that any rank has in the column.
 */
#ifndef XG_SCALES_H
#define XG_SCALES_H

#include <stdbool.h>
#include <stdint.h>

/* The largest exponent among this rank's finite cells in a column, and how many have it. */
struct column_top {
	uint64_t count;
	uint64_t exponent; /* biased as a double's; 0 if all are zero */
};

struct scales {
	uint32_t dim;
	/* By column. A cell counts as rint(cell * scale) * unscale. */
	double *scale;
	double *unscale;
	struct column_top tops[];
};

/* It is released with free(). */
struct scales *scales_new(uint32_t dim);

/* Counts some cells of a row, from a column on. A sign of -1 takes them out again. */
void scales_count(struct scales *scales, uint32_t column, const float *cells, uint32_t count,
		  int sign);
/* Whether a column has lost all its largest cells, so that every row must be counted anew. */
bool scales_outdated(const struct scales *scales);
void scales_forget(struct scales *scales);

/* Each rank proposes dim exponents, and adopts the largest that any has proposed. */
void scales_propose(const struct scales *scales, uint16_t *exponents);
void scales_adopt(struct scales *scales, const uint16_t *exponents);

#endif
