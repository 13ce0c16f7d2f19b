// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <err.h>
#include <stdlib.h>
#include <sys/uio.h>

#include "collectives.h"
#include "xgather.h"

static struct xg_job *job;

static void check(int err)
{
	if (err)
		errx(EXIT_FAILURE, "%s", xg_error());
}

void join(int *rank, int *ranks)
{
	check(xg_join(NULL, &job));
	*rank = xg_rank(job);
	*ranks = xg_world_size(job);
}

void barrier(void)
{
	check(xg_barrier(job));
}

void all_reduce(const float *in, float *out, size_t count)
{
	check(xg_allreduce(job, in, out, count, XG_FLOAT32));
}

void all_to_all(char *in, char *out, size_t bytes_a_pair)
{
	struct iovec send[xg_world_size(job)], receive[xg_world_size(job)];

	for (int rank = 0; rank < xg_world_size(job); rank++) {
		send[rank] = (struct iovec){ in + rank * bytes_a_pair, bytes_a_pair };
		receive[rank] = (struct iovec){ out + rank * bytes_a_pair, bytes_a_pair };
	}
	check(xg_alltoallv(job, send, receive));
}

void leave(void)
{
	check(xg_leave(job));
}
