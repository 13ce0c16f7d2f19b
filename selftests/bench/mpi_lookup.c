// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Runs the MPI peers, with the file handling and the timed region of xgather lookup. */
#include <err.h>
#include <stdlib.h>
#include <string.h>

#include "files/sums.h"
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

static double time_lookups(struct peer *peer, const struct scheme *scheme, struct spool *spool,
			   struct sums *sums, uint64_t rounds)
{
	double start;

	MPI_Barrier(MPI_COMM_WORLD);
	start = MPI_Wtime();
	while (rounds--) {
		struct batch batch;
		float *out;

		check(spool_next(spool, &batch, error));
		out = sums_next(sums, batch.count, error);
		check(out ? 0 : -1);
		start_batch(peer, &batch);
		scheme->look_up(peer, &batch, out);
	}
	MPI_Barrier(MPI_COMM_WORLD);
	return MPI_Wtime() - start;
}

static void run(struct peer *peer, const struct scheme *scheme, const char *path, const char *out)
{
	struct sums sums = {};
	struct spool spool;
	uint64_t bags = load_bags(&peer->shard, path, &spool), id = MPI_Wtime() * 1e9;
	double seconds;

	MPI_Bcast(&id, 1, MPI_UINT64_T, 0, MPI_COMM_WORLD);
	check(output_name(&sums.output, out, id, error));
	if (!peer->rank)
		check(sums_open(&sums, &spool, bags, peer->shard.dim, error));
	MPI_Barrier(MPI_COMM_WORLD);
	if (peer->rank)
		check(sums_open(&sums, &spool, bags, peer->shard.dim, error));
	start_distinct(peer, scheme->cache_lines);
	open_connections(peer);

	seconds = time_lookups(peer, scheme, &spool, &sums, deal_rounds(&spool.deal, bags));

	check(sums_close(&sums, error));
	MPI_Barrier(MPI_COMM_WORLD);
	if (!peer->rank) {
		check(output_commit(&sums.output, error));
		print_rate(scheme->name, bags, seconds);
	}
	MPI_Barrier(MPI_COMM_WORLD);
	sums_free(&sums);
	spool_free(&spool);
}

int main(int argc, char **argv)
{
	struct peer peer = {};

	if (argc < 5 || argc % 2 == 0)
		errx(2, "usage: TABLE.npy BAGS {partial|distinct|cached SUMS.npy}...");
	start_peer(&peer, argv[1]);
	for (int i = 3; i < argc; i += 2)
		run(&peer, find_scheme(argv[i]), argv[2], argv[i + 1]);
	MPI_Finalize();
	return EXIT_SUCCESS;
}
