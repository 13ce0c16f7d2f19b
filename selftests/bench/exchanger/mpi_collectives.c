// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "bench/peer.h"
#include "collectives.h"

static struct peer peer;

void join(int *rank, int *ranks)
{
	start_mpi(&peer);
	*rank = peer.rank;
	*ranks = peer.ranks;
}

void barrier(void)
{
	MPI_Barrier(MPI_COMM_WORLD);
}

void all_reduce(const float *in, float *out, size_t count)
{
	MPI_Allreduce(in, out, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
}

void all_to_all(char *in, char *out, size_t bytes_a_pair)
{
	int counts[MAX_RANKS], starts[MAX_RANKS];

	for (unsigned int rank = 0; rank < peer.ranks; rank++) {
		counts[rank] = bytes_a_pair;
		starts[rank] = rank * bytes_a_pair;
	}
	MPI_Alltoallv(in, counts, starts, MPI_CHAR, out, counts, starts, MPI_CHAR, MPI_COMM_WORLD);
}

void all_gather(const char *in, char *out, size_t bytes_a_rank)
{
	MPI_Allgather(in, bytes_a_rank, MPI_CHAR, out, bytes_a_rank, MPI_CHAR, MPI_COMM_WORLD);
}

void broadcast(char *data, size_t bytes)
{
	MPI_Bcast(data, bytes, MPI_CHAR, 0, MPI_COMM_WORLD);
}

void leave(void)
{
	MPI_Finalize();
}
