// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Open MPI, set up as a careful user would for hosts that share their cores. */
#include "job.h"

#include <sys/epoll.h>
#include <sys/syscall.h>
#include <unistd.h>

#define WARM_UP_BYTES 256
#define MOST_SLEEP_MS 2

unsigned int rank, ranks;
bool sleeps_when_idle;

static __thread enum {
	NOT_JOINED,
	BUSY,
	IDLE, /* the last look at the sockets found nothing, and none has been made since */
} progress;

/*
 * Open MPI never sleeps: while it waits, it looks at its sockets and yields, over and over. That
 * takes the cores from the ranks that have work. These two stand in for libc's functions, and turn
 * the look that follows a fruitless one into a sleep.
 */
XG_API int sched_yield(void)
{
	if (progress == NOT_JOINED || !sleeps_when_idle)
		return syscall(SYS_sched_yield);
	return 0;
}

XG_API int epoll_wait(int epfd, struct epoll_event *events, int maxevents, int timeout)
{
	int ready;

	if (progress == IDLE && sleeps_when_idle && !timeout)
		timeout = MOST_SLEEP_MS;
	ready = epoll_pwait(epfd, events, maxevents, timeout, NULL);
	if (progress != NOT_JOINED)
		progress = ready ? BUSY : IDLE;
	return ready;
}

void join(void)
{
	static char out[MAX_RANKS * WARM_UP_BYTES], in[MAX_RANKS * WARM_UP_BYTES];

	setenv("OMPI_MCA_opal_event_include", "epoll", false);
	/* By default a message above 64 KB first waits for its receiver's consent. */
	setenv("OMPI_MCA_btl_tcp_eager_limit", "1048576", false);
	setenv("OMPI_MCA_btl_tcp_rndv_eager_limit", "1048576", false);
	setenv("OMPI_MCA_btl_tcp_max_send_size", "2097152", false);
	MPI_Init(NULL, NULL);
	MPI_Comm_rank(MPI_COMM_WORLD, (int *)&rank);
	MPI_Comm_size(MPI_COMM_WORLD, (int *)&ranks);
	if (ranks > MAX_RANKS)
		errx(EXIT_FAILURE, "at most %d ranks", MAX_RANKS);
	progress = BUSY;
	sleeps_when_idle = !getenv("BENCH_MPI_YIELDS");
	/* Open MPI connects on first use. */
	all_to_all(out, in, WARM_UP_BYTES);
	barrier();
}

void barrier(void)
{
	MPI_Barrier(MPI_COMM_WORLD);
}

void all_reduce(const float *in, float *out, size_t count)
{
	MPI_Allreduce(in == out ? MPI_IN_PLACE : in, out, count, MPI_FLOAT, MPI_SUM,
		      MPI_COMM_WORLD);
}

void all_to_all(char *in, char *out, size_t bytes_a_pair)
{
	int counts[MAX_RANKS], starts[MAX_RANKS];

	for (unsigned int peer = 0; peer < ranks; peer++) {
		counts[peer] = bytes_a_pair;
		starts[peer] = peer * bytes_a_pair;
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
	progress = NOT_JOINED;
	MPI_Finalize();
}
