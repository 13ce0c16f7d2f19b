// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "tally.h"

#include <stdlib.h>
#include <sys/param.h>

#include "common/error.h"
#include "xg_wire.h"

static struct tally_entry *find_entry(const struct tally *tally, uint32_t row)
{
	size_t at = xg_mix(row) & (tally->size - 1);

	while (tally->entries[at].uses && tally->entries[at].row != row)
		at = (at + 1) & (tally->size - 1);
	return &tally->entries[at];
}

static int make_room(struct tally *tally, size_t more)
{
	struct tally old = *tally;

	while (tally->size <= 2 * (tally->rows + more))
		tally->size = 2 * tally->size ?: 1;
	if (tally->size == old.size)
		return 0;
	tally->entries = calloc(tally->size, sizeof(*tally->entries));
	for (size_t i = 0; tally->entries && i < old.size; i++)
		if (old.entries[i].uses)
			*find_entry(tally, old.entries[i].row) = old.entries[i];
	free(old.entries);
	return tally->entries ? 0 : error_no_memory();
}

int tally_add_bag(struct tally *tally, const int64_t *ids, size_t count, const int64_t *padding)
{
	int err = make_room(tally, count);
	size_t length = 0;

	for (size_t i = 0; i < count && !err; i++) {
		struct tally_entry *entry;

		if (padding && ids[i] == *padding)
			continue;
		entry = find_entry(tally, ids[i]);
		tally->rows += !entry->uses;
		entry->row = ids[i];
		entry->uses += entry->uses < UINT32_MAX;
		tally->end = MAX(tally->end, entry->row + UINT64_C(1));
		length++;
	}
	tally->bags++;
	tally->ids += length;
	tally->length_squares += (double)length * (double)length;
	return err;
}

void tally_describe(const struct tally *tally, struct demand *demand)
{
	double bags = (double)tally->bags, mean = (double)tally->ids / bags;

	*demand = (struct demand){ .bags = bags,
				   .mean_length = mean,
				   .length_variance = tally->length_squares / bags - mean * mean };
	for (size_t i = 0; i < tally->size; i++)
		if (tally->entries[i].uses)
			demand_add_row(demand, tally->entries[i].uses);
}

void tally_free(struct tally *tally)
{
	free(tally->entries);
}
