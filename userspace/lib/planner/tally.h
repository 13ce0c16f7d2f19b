/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Measures the demand that real bags make on a table. */
#ifndef XG_TALLY_H
#define XG_TALLY_H

#include <stddef.h>

#include "lib/model/demand.h"

/* The uses of each row, in a hash table that is at most half full. It starts zeroed. */
struct tally {
	struct tally_entry {
		uint32_t row;
		uint32_t uses; /* 0 if the entry is free; it saturates */
	} *entries;
	size_t size;
	size_t rows;
	uint64_t bags;
	uint64_t ids;
	uint64_t end;	       /* beyond the highest row */
	double length_squares; /* of the bags */
};

/* The ids must be rows of a table. padding may be NULL. */
int tally_add_bag(struct tally *tally, const int64_t *ids, size_t count, const int64_t *padding);
void tally_describe(const struct tally *tally, struct demand *demand);
void tally_free(struct tally *tally);

#endif
