// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The all-to-all exchanges and the arithmetic that the MPI peers share. */
#include <err.h>
#include <stdlib.h>
#include <string.h>

#include "peer.h"

#define WARM_UP_BYTES 1024
#define BLOCK 64 /* floats that are summed in registers */

struct buffer {
	void *data;
	size_t size;
};

/* The last exchange, which the gradients retrace. */
static int asked_counts[MAX_RANKS], asked_starts[MAX_RANKS];
static int served_counts[MAX_RANKS], served_starts[MAX_RANKS], answer_starts[MAX_RANKS];
static float *served, *answers;
static uint32_t *asked;

void start_mpi(struct peer *peer)
{
	int rank, ranks;

	MPI_Init(NULL, NULL);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	peer->rank = rank;
	peer->ranks = ranks;
	if (ranks > MAX_RANKS)
		errx(EXIT_FAILURE, "at most %d ranks", MAX_RANKS);
}

void start_peer(struct peer *peer, const char *table_path)
{
	start_mpi(peer);
	load_shard(&peer->shard, table_path, peer->rank, peer->ranks);
	if (peer->shard.rows > LAST_ROW)
		errx(EXIT_FAILURE, "at most 2^31 rows a rank");
	MPI_Type_contiguous(peer->shard.dim, MPI_FLOAT, &peer->vector);
	MPI_Type_commit(&peer->vector);
}

void open_connections(const struct peer *peer)
{
	static char out[MAX_RANKS][WARM_UP_BYTES], in[MAX_RANKS][WARM_UP_BYTES];
	int counts[MAX_RANKS], starts[MAX_RANKS];

	for (unsigned int rank = 0; rank < peer->ranks; rank++) {
		counts[rank] = WARM_UP_BYTES;
		starts[rank] = rank * WARM_UP_BYTES;
	}
	MPI_Alltoallv(out, counts, starts, MPI_CHAR, in, counts, starts, MPI_CHAR, MPI_COMM_WORLD);
}

void peer_barrier(void *peer)
{
	(void)peer;
	MPI_Barrier(MPI_COMM_WORLD);
}

static void *reserve(struct buffer *buffer, size_t size)
{
	if (size > buffer->size || !buffer->data) {
		free(buffer->data);
		buffer->size = 2 * size + 1;
		buffer->data = malloc(buffer->size);
		if (!buffer->data)
			err(EXIT_FAILURE, "allocating %zu bytes", buffer->size);
	}
	return buffer->data;
}

void start_batch(struct peer *peer, const struct batch *batch)
{
	static struct buffer requests, operands;
	size_t ids = batch->offsets[batch->count];

	peer->request_stride = ids;
	peer->requests = reserve(&requests, ids * peer->ranks * sizeof(*peer->requests));
	peer->operands = reserve(&operands, ids * sizeof(*peer->operands));
	memset(peer->request_counts, 0, peer->ranks * sizeof(int));
	memset(peer->answer_counts, 0, peer->ranks * sizeof(int));
}

static inline void add_block(float *sum, const float *const *vectors, size_t count, size_t first,
			     size_t width)
{
	float block[BLOCK] = {};

	for (size_t i = 0; i < count; i++)
		for (size_t j = 0; j < width; j++)
			block[j] += vectors[i][first + j];
	memcpy(sum + first, block, width * sizeof(*sum));
}

void add_vectors(float *sum, const float *const *vectors, size_t count, size_t dim)
{
	size_t first;

	for (first = 0; first + BLOCK <= dim; first += BLOCK)
		add_block(sum, vectors, count, first, BLOCK);
	if (first < dim)
		add_block(sum, vectors, count, first, dim - first);
}

static int lay_out(const int *counts, int *starts, unsigned int ranks)
{
	int total = 0;

	for (unsigned int rank = 0; rank < ranks; rank++) {
		starts[rank] = total;
		total += counts[rank];
	}
	return total;
}

/* Returns how many vectors one rank's request makes. */
static int serve(const struct shard *shard, const uint32_t *request, int count, float *out)
{
	static struct buffer buffer;
	const float **rows = reserve(&buffer, count * sizeof(*rows));
	size_t dim = shard->dim, held = 0;
	int vectors = 0;

	for (int i = 0; i < count; i++) {
		rows[held++] = shard->values + (request[i] & ~LAST_ROW) * dim;
		if (request[i] & LAST_ROW) {
			add_vectors(out + vectors++ * dim, rows, held, dim);
			held = 0;
		}
	}
	return vectors;
}

void exchange(struct peer *peer)
{
	static struct buffer asked_buffer, served_buffer, answer_buffer;
	int request_starts[MAX_RANKS];
	size_t dim = peer->shard.dim, row_size = dim * sizeof(float), total;

	MPI_Alltoall(peer->request_counts, 1, MPI_INT, asked_counts, 1, MPI_INT, MPI_COMM_WORLD);
	total = lay_out(asked_counts, asked_starts, peer->ranks);
	asked = reserve(&asked_buffer, total * sizeof(*asked));
	served = reserve(&served_buffer, total * row_size);
	for (unsigned int rank = 0; rank < peer->ranks; rank++)
		request_starts[rank] = rank * peer->request_stride;
	MPI_Alltoallv(peer->requests, peer->request_counts, request_starts, MPI_UINT32_T, asked,
		      asked_counts, asked_starts, MPI_UINT32_T, MPI_COMM_WORLD);

	for (unsigned int rank = 0, next = 0; rank < peer->ranks; next += served_counts[rank++]) {
		served_starts[rank] = next;
		served_counts[rank] = serve(&peer->shard, asked + asked_starts[rank],
					    asked_counts[rank], served + next * dim);
	}

	total = lay_out(peer->answer_counts, answer_starts, peer->ranks);
	answers = reserve(&answer_buffer, total * row_size);
	MPI_Alltoallv(served, served_counts, served_starts, peer->vector, answers,
		      peer->answer_counts, answer_starts, peer->vector, MPI_COMM_WORLD);
	rewind_answers(peer);
}

void rewind_answers(struct peer *peer)
{
	for (unsigned int rank = 0; rank < peer->ranks; rank++)
		peer->answers[rank] = answers + (size_t)answer_starts[rank] * peer->shard.dim;
}

void clear_answers(struct peer *peer)
{
	unsigned int last = peer->ranks - 1;
	size_t vectors = answer_starts[last] + peer->answer_counts[last];

	memset(answers, 0, vectors * peer->shard.dim * sizeof(*answers));
}

void exchange_gradients(struct peer *peer)
{
	unsigned int last = peer->ranks - 1;
	const float *gradient = served;

	MPI_Alltoallv(answers, peer->answer_counts, answer_starts, peer->vector, served,
		      served_counts, served_starts, peer->vector, MPI_COMM_WORLD);
	for (int i = 0; i < asked_starts[last] + asked_counts[last]; i++) {
		step_row(&peer->shard, asked[i] & ~LAST_ROW, gradient);
		if (asked[i] & LAST_ROW)
			gradient += peer->shard.dim;
	}
}
