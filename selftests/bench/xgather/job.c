// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "job.h"

unsigned int rank, ranks;
struct xg_job *job;

void join(void)
{
	struct xg_job_opts opts = { .size = sizeof(opts), .per_row = getenv("BENCH_PER_ROW") };

	must(xg_join(&opts, &job));
	rank = xg_rank(job);
	ranks = xg_world_size(job);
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
	struct iovec send[ranks], receive[ranks];

	for (unsigned int peer = 0; peer < ranks; peer++) {
		send[peer] = (struct iovec){ in + peer * bytes_a_pair, bytes_a_pair };
		receive[peer] = (struct iovec){ out + peer * bytes_a_pair, bytes_a_pair };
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
