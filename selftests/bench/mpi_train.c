// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Trains a table with the MPI peers. */
#include <err.h>
#include <stdlib.h>
#include <string.h>

#include "peer.h"

static bool sends_partial_sums;

static void forward(void *peer, const struct batch *batch, float *sums)
{
	start_batch(peer, batch);
	(sends_partial_sums ? look_up_partial : look_up_distinct)(peer, batch, sums);
}

static void backward(void *peer, const struct batch *batch, const float *gradient)
{
	(sends_partial_sums ? update_partial : update_distinct)(peer, batch, gradient);
}

int main(int argc, char **argv)
{
	struct peer peer = {};

	if (argc < 5 || argc % 2 == 0)
		errx(2, "usage: TABLE.npy BAGS {partial|distinct OUT}...");
	start_peer(&peer, argv[1]);
	for (int i = 3; i < argc; i += 2) {
		sends_partial_sums = !strcmp(argv[i], "partial");
		if (!sends_partial_sums && strcmp(argv[i], "distinct"))
			errx(EXIT_FAILURE, "'%s' is not partial or distinct", argv[i]);
		shard_free(&peer.shard);
		load_shard(&peer.shard, argv[1], peer.rank, peer.ranks);
		start_distinct(&peer, 0);
		open_connections(&peer);
		train(&(struct contender){ argv[i], &peer.shard, &peer, peer_barrier, forward,
					   backward },
		      argv[2], argv[i + 1]);
	}
	MPI_Finalize();
	return EXIT_SUCCESS;
}
