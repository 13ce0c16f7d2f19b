// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Looks up a file of bags with the MPI peers. */
#include <err.h>
#include <stdlib.h>
#include <string.h>

#include "peer.h"

#define HOST_CACHE_LINES 65536 /* each host has as many as the whole switch */

struct scheme {
	const char *name;
	void (*look_up)(struct peer *peer, const struct batch *batch, float *sums);
	uint32_t cache_lines;
};

static const struct scheme schemes[] = {
	{ "partial", look_up_partial, 0 },
	{ "distinct", look_up_distinct, 0 },
	{ "cached", look_up_distinct, HOST_CACHE_LINES },
};

static const struct scheme *find_scheme(const char *name)
{
	for (size_t i = 0; i < sizeof(schemes) / sizeof(*schemes); i++)
		if (!strcmp(schemes[i].name, name))
			return &schemes[i];
	errx(EXIT_FAILURE, "'%s' is not partial, distinct or cached", name);
}

static const struct scheme *scheme;

static void forward(void *peer, const struct batch *batch, float *sums)
{
	start_batch(peer, batch);
	scheme->look_up(peer, batch, sums);
}

int main(int argc, char **argv)
{
	size_t batch_size = BATCH_SIZE;
	struct peer peer = {};

	if (argc > 2 && !strcmp(argv[1], "--batch")) {
		batch_size = atol(argv[2]);
		argc -= 2;
		argv += 2;
	}
	if (argc < 5 || argc % 2 == 0 || !batch_size)
		errx(2, "usage: [--batch N] TABLE.npy BAGS {partial|distinct|cached SUMS.npy}...");
	start_peer(&peer, argv[1]);
	for (int i = 3; i < argc; i += 2) {
		scheme = find_scheme(argv[i]);
		if (scheme->look_up == look_up_distinct)
			start_distinct(&peer, scheme->cache_lines);
		open_connections(&peer);
		look_up(&(struct contender){ argv[i], &peer.shard, &peer, peer_barrier, forward,
					     NULL },
			argv[2], batch_size, argv[i + 1]);
	}
	MPI_Finalize();
	return EXIT_SUCCESS;
}
