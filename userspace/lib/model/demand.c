// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "demand.h"

#include <math.h>

#include "common/meta_reuse.h"

#define USUAL_BAG_LENGTH 16
#define EXACT_CLASSES 8 /* have one count of uses each; the others have half an octave */

/* Where the table has too few rows for the skew, the least used classes share those that remain. */
void demand_assume(struct demand *demand, uint64_t rows, double bag_length, uint64_t bags)
{
	double rows_left = fmax((double)rows, 1), ids, ids_left;

	*demand = (struct demand){ .bags = (double)(bags ?: META_BAGS),
				   .mean_length = bag_length > 0 ? bag_length : USUAL_BAG_LENGTH };
	ids_left = ids = demand->bags * demand->mean_length;
	for (int i = META_CLASSES - 1; i >= 0 && rows_left > 0; i--) {
		double own_ids = fmin(meta_reuse[i].share * ids, ids_left);
		double own_rows = ceil(own_ids / meta_reuse[i].uses);

		if (own_rows >= rows_left || ids_left / rows_left > meta_reuse[i].uses) {
			own_rows = rows_left;
			own_ids = ids_left;
		}
		demand->classes[i] = (struct row_class){ own_rows, own_ids / fmax(own_rows, 1) };
		rows_left -= own_rows;
		ids_left -= own_ids;
	}
}

void demand_add_row(struct demand *demand, uint64_t uses)
{
	double place = uses < EXACT_CLASSES
			       ? (double)uses
			       : EXACT_CLASSES + 2 * log2((double)uses / EXACT_CLASSES);
	struct row_class *class = &demand->classes[(int)fmin(place, DEMAND_CLASSES - 1)];

	class->rows++;
	class->uses += ((double)uses - class->uses) / class->rows;
}

/* After its first id, a bag has a fixed number more, or a negative binomial one if they vary much.
 */
double demand_chance_of_any(const struct demand *demand, double share)
{
	double more = demand->mean_length - 1, excess;

	share = fmin(fmax(share, 0), 1);
	if (more <= 0)
		return demand->mean_length * share;
	excess = demand->length_variance / more - 1;
	return 1 - (1 - share) * (excess > 0 ? pow(1 + excess * share, -more / excess)
					     : pow(1 - share, more));
}

/* The busiest group either has the most used row, or is the luckiest with all the others. */
double demand_busiest_share(const struct demand *demand, uint32_t row_groups, double cached)
{
	double ids = demand->bags * demand->mean_length, skipped = cached * ids, top = 0,
	       squares = 0;
	/* The greatest of so many normal variables, in standard deviations, is about this. */
	double luck = sqrt(1.2 * log(row_groups) * (1 - 1.0 / row_groups));

	for (int i = DEMAND_CLASSES - 1; i >= 0; i--) {
		const struct row_class *class = &demand->classes[i];
		double own_ids = class->rows * class->uses;

		if (own_ids > skipped) {
			top = fmax(top, class->uses);
			squares += (own_ids - skipped) * class->uses;
		}
		skipped = fmax(skipped - own_ids, 0);
	}
	return (1 - cached) / row_groups +
	       fmax(top * (1 - 1.0 / row_groups), luck * sqrt(squares / row_groups)) / ids;
}

/* For one row, in uses. The number of them that the cache sees is binomial. */
static struct cache_effect effect_on_row(double uses, const struct cache_terms *terms)
{
	double part = terms->part, chance = pow(1 - part, uses), too_few = 0, missed = 0, fills;

	for (uint32_t seen = 0; seen < terms->uses_to_fill && seen < uses + 1; seen++) {
		too_few += chance;
		missed += chance * seen;
		chance = part < 1 ? chance * (uses - seen) / (seen + 1) * part / (1 - part)
				  : seen + 1 >= uses;
	}
	fills = fmax(1 - too_few, 0);
	if (!terms->sees_ahead)
		missed += fills * (terms->uses_to_fill - 1);
	return (struct cache_effect){ fmax(uses * part - missed, fills), fills };
}

struct cache_effect demand_cache_effect(const struct demand *demand, struct cache_terms terms)
{
	double seen = demand->bags * demand->mean_length * terms.part, room = terms.lines;
	struct cache_effect total = {};

	for (int i = DEMAND_CLASSES - 1; i >= 0 && room > 0 && seen > 0; i--) {
		const struct row_class *class = &demand->classes[i];
		struct cache_effect row;
		double rows;

		if (!class->rows)
			continue;
		row = effect_on_row(class->uses, &terms);
		rows = row.fills > 0 ? fmin(class->rows, room / row.fills) : 0;
		room -= rows * row.fills;
		total.served += rows * row.served / seen;
		total.fills += rows * row.fills / seen;
	}
	total.served = fmin(total.served, 1);
	return total;
}
