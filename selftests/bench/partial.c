// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The MPI peer after TorchRec's row-wise sharding, without the zero rows for untouched bags. */
#include <string.h>

#include "peer.h"

static void request_bags(struct peer *peer, const struct batch *batch)
{
	size_t last_bag[MAX_RANKS];

	memset(last_bag, 0xff, peer->ranks * sizeof(*last_bag));
	for (size_t bag = 0; bag < batch->count; bag++) {
		for (int64_t i = batch->offsets[bag]; i < batch->offsets[bag + 1]; i++) {
			uint32_t id = batch->ids[i], owner = id % peer->ranks;
			uint32_t *request = next_request(peer, owner);

			if (owner == peer->rank)
				continue;
			if (last_bag[owner] == bag)
				request[-1] &= ~LAST_ROW;
			else
				peer->answer_counts[owner]++;
			last_bag[owner] = bag;
			*request = id / peer->ranks | LAST_ROW;
			peer->request_counts[owner]++;
		}
	}
}

void look_up_partial(struct peer *peer, const struct batch *batch, float *sums)
{
	size_t last_bag[MAX_RANKS], dim = peer->shard.dim;

	request_bags(peer, batch);
	exchange(peer);
	memset(last_bag, 0xff, peer->ranks * sizeof(*last_bag));
	for (size_t bag = 0; bag < batch->count; bag++) {
		size_t count = 0;

		for (int64_t i = batch->offsets[bag]; i < batch->offsets[bag + 1]; i++) {
			uint32_t id = batch->ids[i], owner = id % peer->ranks;

			if (owner == peer->rank) {
				peer->operands[count++] =
					peer->shard.values + id / peer->ranks * dim;
			} else if (last_bag[owner] != bag) {
				last_bag[owner] = bag;
				peer->operands[count++] = peer->answers[owner];
				peer->answers[owner] += dim;
			}
		}
		add_vectors(sums + bag * dim, peer->operands, count, dim);
	}
}

void update_partial(struct peer *peer, const struct batch *batch, const float *gradient)
{
	size_t last_bag[MAX_RANKS], dim = peer->shard.dim;

	rewind_answers(peer);
	memset(last_bag, 0xff, peer->ranks * sizeof(*last_bag));
	for (size_t bag = 0; bag < batch->count; bag++, gradient += dim) {
		for (int64_t i = batch->offsets[bag]; i < batch->offsets[bag + 1]; i++) {
			uint32_t id = batch->ids[i], owner = id % peer->ranks;

			if (owner == peer->rank) {
				step_row(&peer->shard, id / peer->ranks, gradient);
			} else if (last_bag[owner] != bag) {
				last_bag[owner] = bag;
				memcpy(peer->answers[owner], gradient, dim * sizeof(*gradient));
				peer->answers[owner] += dim;
			}
		}
	}
	exchange_gradients(peer);
}
