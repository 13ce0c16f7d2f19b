/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Sharded lookups with Open MPI, which the benchmark compares xgather against. */
#ifndef XG_PEER_H
#define XG_PEER_H

#include <mpi.h>

#include "driver.h"

#define MAX_RANKS 256
/* In a request, marks the last of the rows that make one vector of the answer. */
#define LAST_ROW 0x80000000U

struct peer {
	struct shard shard;
	unsigned int rank;
	unsigned int ranks;
	MPI_Datatype vector;

	/* By owner: rows of its shard, and how many vectors they make. */
	uint32_t *requests;
	size_t request_stride;
	int request_counts[MAX_RANKS];
	int answer_counts[MAX_RANKS];
	/* Set by exchange(): the next vector from each owner. */
	float *answers[MAX_RANKS];

	const float **operands; /* room for a batch's ids */
};

/* Sets only the rank and the number of ranks. */
void start_mpi(struct peer *peer);
/* Starts MPI, and loads this rank's shard. */
void start_peer(struct peer *peer, const char *table_path);
/* Open MPI connects on first use. */
void open_connections(const struct peer *peer);
void peer_barrier(void *peer);

/* Makes room for a batch and empties the requests. */
void start_batch(struct peer *peer, const struct batch *batch);

static inline uint32_t *next_request(struct peer *peer, unsigned int owner)
{
	return peer->requests + owner * peer->request_stride + peer->request_counts[owner];
}

/* Collective: sends the requests, serves those of the others, and collects the answers. */
void exchange(struct peer *peer);

/* Sets the answers back to each owner's first, so that their gradients can take their places. */
void rewind_answers(struct peer *peer);
void clear_answers(struct peer *peer);
/* Collective: sends those back, and steps the rows that the last exchange() served. */
void exchange_gradients(struct peer *peer);

static inline void step_row(struct shard *shard, size_t row, const float *restrict gradient)
{
	float *restrict cells = shard->values + row * shard->dim;

	for (size_t j = 0, dim = shard->dim; j < dim; j++)
		cells[j] -= LEARNING_RATE * gradient[j];
}

void add_vectors(float *sum, const float *const *vectors, size_t count, size_t dim);

/* Owners send one partial sum for each bag that they touch. */
void look_up_partial(struct peer *peer, const struct batch *batch, float *sums);
/* After the lookup: those owners get the bag's gradient. */
void update_partial(struct peer *peer, const struct batch *batch, const float *gradient);

/* Each rank fetches its batch's distinct rows, but for those in an LRU cache, if it has lines. */
void start_distinct(const struct peer *peer, uint32_t cache_lines);
void look_up_distinct(struct peer *peer, const struct batch *batch, float *sums);
/* After a lookup with no cache: owners get one summed gradient for each distinct row. */
void update_distinct(struct peer *peer, const struct batch *batch, const float *gradient);

#endif
