// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Runs the MPI peers, with the file handling and the timed region of xgather lookup. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "files/sums.h"
#include "peer.h"

#define BATCH_SIZE 128
#define HOST_CACHE_LINES 65536 /* each host has as many as the whole switch */
#define WARM_UP_BYTES 1024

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

static char error[ERROR_SIZE];

/* mpirun ends the other ranks. */
static int check(int result)
{
	if (result < 0)
		errx(EXIT_FAILURE, "%s", error);
	return result;
}

static const struct scheme *find_scheme(const char *name)
{
	for (size_t i = 0; i < sizeof(schemes) / sizeof(*schemes); i++)
		if (!strcmp(schemes[i].name, name))
			return &schemes[i];
	errx(EXIT_FAILURE, "'%s' is not partial, distinct or cached", name);
}

/* Open MPI connects on first use. */
static void open_connections(const struct peer *peer)
{
	static char out[MAX_RANKS][WARM_UP_BYTES], in[MAX_RANKS][WARM_UP_BYTES];
	int counts[MAX_RANKS], starts[MAX_RANKS];

	for (unsigned int rank = 0; rank < peer->ranks; rank++) {
		counts[rank] = WARM_UP_BYTES;
		starts[rank] = rank * WARM_UP_BYTES;
	}
	MPI_Alltoallv(out, counts, starts, MPI_CHAR, in, counts, starts, MPI_CHAR, MPI_COMM_WORLD);
}

static uint64_t load_bags(const struct peer *peer, const char *path, struct spool *spool)
{
	struct bag_reader *reader = bags_open_text(path, peer->shard.table_rows, error);
	uint64_t bags;

	check(reader ? 0 : -1);
	*spool = (struct spool){ .deal = { BATCH_SIZE, peer->rank, peer->ranks } };
	while (check(spool_fill(spool, reader, error)))
		;
	bags = reader->bags;
	reader->close(reader);
	return bags;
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
	uint64_t bags = load_bags(peer, path, &spool), id = MPI_Wtime() * 1e9;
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
		printf("{ \"scheme\": \"%s\", \"bags_per_s\": %.1f }\n", scheme->name,
		       bags / seconds);
	}
	MPI_Barrier(MPI_COMM_WORLD);
	sums_free(&sums);
	spool_free(&spool);
}

int main(int argc, char **argv)
{
	struct peer peer = {};
	int rank, ranks;

	if (argc < 5 || argc % 2 == 0)
		errx(2, "usage: TABLE.npy BAGS {partial|distinct|cached SUMS.npy}...");
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	peer.rank = rank;
	peer.ranks = ranks;
	check(shard_open(&peer.shard, argv[1], rank, ranks, error));
	if (ranks > MAX_RANKS || peer.shard.rows > LAST_ROW)
		errx(EXIT_FAILURE, "at most %d ranks, of 2^31 rows each", MAX_RANKS);
	while (check(shard_load_more(&peer.shard, error)))
		;
	MPI_Type_contiguous(peer.shard.dim, MPI_FLOAT, &peer.vector);
	MPI_Type_commit(&peer.vector);
	for (int i = 3; i < argc; i += 2)
		run(&peer, find_scheme(argv[i]), argv[2], argv[i + 1]);
	MPI_Finalize();
	return EXIT_SUCCESS;
}
