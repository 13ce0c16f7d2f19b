// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <sys/uio.h>

#include "bench/model.h"
#include "collectives.h"

static struct xg_job *job;

void join(int *rank, int *ranks)
{
	must(xg_join(NULL, &job));
	*rank = xg_rank(job);
	*ranks = xg_world_size(job);
}

void barrier(void)
{
	must(xg_barrier(job));
}

void all_reduce(const float *in, float *out, size_t count)
{
	must(xg_allreduce(job, in, out, count, XG_FLOAT32));
}

void all_to_all(char *in, char *out, size_t bytes_a_pair)
{
	struct iovec send[xg_world_size(job)], receive[xg_world_size(job)];

	for (int rank = 0; rank < xg_world_size(job); rank++) {
		send[rank] = (struct iovec){ in + rank * bytes_a_pair, bytes_a_pair };
		receive[rank] = (struct iovec){ out + rank * bytes_a_pair, bytes_a_pair };
	}
	must(xg_alltoallv(job, send, receive));
}

void all_gather(const char *in, char *out, size_t bytes_a_rank)
{
	must(xg_allgather(job, in, bytes_a_rank, out));
}

void broadcast(char *data, size_t bytes)
{
	must(xg_broadcast(job, data, bytes, 0));
}

void leave(void)
{
	must(xg_leave(job));
}
