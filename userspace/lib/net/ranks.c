// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <stdio.h>

#include "ranks.h"

#define MOST_NAMED 8

int rank_set_next(const struct rank_set *set, int from)
{
	for (int rank = from; rank < XG_MAX_RANKS; rank++)
		if (rank_set_has(set, rank))
			return rank;
	return -1;
}

struct rank_text rank_set_text(const struct rank_set *set)
{
	struct rank_text list;
	int count = 0, rank = -1, length;

	for (int word = 0; word < XG_MAX_RANKS / 64; word++)
		count += __builtin_popcountll(set->bits[word]);
	length = sprintf(list.text, "%s", !count ? "its peers" : count == 1 ? "rank" : "ranks");
	for (int named = 0; named < count && named < MOST_NAMED; named++) {
		const char *separator = !named ? "" : named == count - 1 ? " and" : ",";

		rank = rank_set_next(set, rank + 1);
		length += sprintf(list.text + length, "%s %d", separator, rank);
	}
	if (count > MOST_NAMED)
		sprintf(list.text + length, " and %d more", count - MOST_NAMED);
	return list;
}
