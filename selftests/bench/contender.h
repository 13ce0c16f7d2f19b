/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * What the timing programs need of a contender. xgather/ and mpi/ each provide all of it, so that
 * both do the same work under the same clock. Every call is collective, and exits if it fails.
 */
#ifndef XG_BENCH_CONTENDER_H
#define XG_BENCH_CONTENDER_H

#include <err.h>
#include <stdlib.h>

#include "inputs/inputs.h"
#include "xgather.h"

extern unsigned int rank, ranks;

/* For the results of the library and of common/. The launcher ends the other ranks. */
static inline int must(int result)
{
	if (result < 0)
		errx(EXIT_FAILURE, "%s", xg_error());
	return result;
}

/* job.c */
void join(void);
void barrier(void);
void all_reduce(const float *in, float *out, size_t count);
void all_to_all(char *in, char *out, size_t bytes_a_pair);
void all_gather(const char *in, char *out, size_t bytes_a_rank);
void broadcast(char *data, size_t bytes); /* from rank 0 */
void leave(void);

/* tables.c. The sums and their gradient have a vector for each table, sample by sample. */
void create_tables(const struct inputs *workload, const char *plan);
void forward(const struct bags *bags, float *sums);
void backward(const float *gradient); /* of the last forward(), with a step of SGD */
/* Returns how often this rank had to ask for something again. */
uint64_t destroy_tables(void);

#endif
