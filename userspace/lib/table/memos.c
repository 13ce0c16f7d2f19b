// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "common/packing.h"
#include "lib/net/units.h"
#include "memos.h"

/* So a table that only serves keeps one batch's ids at most. */
uint32_t memos_next_number(struct memos *memos)
{
	uint64_t number = ++memos->batches, usual = memos->batches_of_a_step;

	return number <= clamp(usual, 1, XG_MAX_MEMOS) ? number : 0;
}

bool memos_keep_piece(struct memos *memos, const struct memo_piece *piece, const uint8_t *packed,
		      size_t bytes)
{
	struct memo_piece *kept = malloc(sizeof(*kept) + bytes + PACKING_SLACK);

	if (!kept)
		return false;
	*kept = *piece;
	memset(mempcpy(kept->packed, packed, bytes), 0, PACKING_SLACK);
	while (!atomic_compare_exchange_weak(&memos->pieces, &kept->older, kept))
		;
	return true;
}

void memos_clear(struct memos *memos)
{
	for (struct memo_piece *piece = memos->pieces, *older; piece; piece = older) {
		older = piece->older;
		free(piece);
	}
	memos->pieces = NULL;
	for (uint64_t i = 0, used = memos->batches; i < min(used, XG_MAX_MEMOS); i++)
		free(atomic_exchange(&memos->own[i], NULL));
	memos->batches = 0;
}
