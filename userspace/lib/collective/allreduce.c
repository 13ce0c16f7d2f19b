// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* xg_allreduce(), xg_allgather() and xg_broadcast(). Large buffers go a slab at a time. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "blocks.h"
#include "collective.h"

/* Bounds the scratch memory, and keeps the rows of XG_MAX_RANKS slabs within 32 bits. */
#define SLAB_BYTES (32UL << 20)

struct slab {
	struct xg_job *job;
	struct terms terms;
	struct block_plan plan;
	_Alignas(8) char last_rows[2][BLOCK_BYTES];
};

static struct xg_table *open_table(struct slab *slab, int which, const void *data, size_t bytes,
				   enum xg_precision precision, uint8_t flags)
{
	/* A scratch table is only read. */
	struct xg_table_opts opts = {
		.rows = 1ULL << 32,
		.dim = SEGMENT_LANES,
		.precision = precision,
		.shard = (float *)data,
	};
	struct xg_table *table =
		slab->terms.refusal ? NULL
				    : scratch_table_open(slab->job, &opts, blocks_in(bytes), which);
	size_t rest = bytes % BLOCK_BYTES;

	if (!table) {
		slab->terms.refusal = slab->terms.refusal ?: -ENOMEM;
		return NULL;
	}
	table->request_flags = flags;
	if (rest) {
		memset(slab->last_rows[which], 0, BLOCK_BYTES);
		table->last_row =
			memcpy(slab->last_rows[which], (const char *)data + bytes - rest, rest);
	}
	return table;
}

static int move_slab(struct slab *slab)
{
	struct block_plan *plan = &slab->plan;
	struct xg_job *job = slab->job;
	int err = collective_meet(job, &slab->terms, plan->terms);

	job_enter(job);
	if (plan->results)
		plan->results->held = false;
	job_exit(job);
	collective_resume(job, plan->terms);
	err = err ?: blocks_move(job, plan) ?: xg_barrier(job);
	scratch_table_close(job, plan->terms);
	scratch_table_close(job, plan->results);
	plan->terms = plan->results = NULL;
	return err;
}

static void *allocate(struct slab *slab, size_t count, size_t size)
{
	void *memory = calloc(count ?: 1, size);

	if (!memory)
		slab->terms.refusal = error_set(-ENOMEM, "out of memory");
	return memory;
}

static void begin(struct slab *slab, struct xg_job *job, const char *subject, size_t size,
		  uint64_t detail, bool buffers)
{
	*slab = (struct slab){ .job = job, .terms.subject = subject };
	terms_add(&slab->terms, size);
	terms_add(&slab->terms, detail);
	slab->plan.parts = allocate(slab, xg_world_size(job), sizeof(*slab->plan.parts));
	if (size && !buffers)
		slab->terms.refusal =
			error_set(-EINVAL, "a buffer is NULL on rank %d", xg_rank(job));
}

/* Rank r's bytes are at data + r * stride. With a root, only that rank has any. */
static int spread_slabs(struct slab *slab, char *data, size_t bytes, size_t stride, int root)
{
	struct part *parts = slab->plan.parts, *own = parts ? &parts[xg_rank(slab->job)] : NULL;
	size_t at = 0;
	int err;

	do {
		size_t length = earlier(bytes - at, SLAB_BYTES);

		for (int rank = 0;
		     !slab->terms.refusal && length && rank < xg_world_size(slab->job); rank++) {
			parts[rank].data = data + rank * stride + at;
			parts[rank].bytes = root < 0 || root == rank ? length : 0;
		}
		if (own)
			slab->plan.results = open_table(slab, 1, own->data, own->bytes,
							PRECISION_WORDS, XG_FLAG_STREAM);
		err = move_slab(slab);
		at += length;
	} while (at < bytes && !err);
	return err;
}

/* A few bytes travel with the meeting, which saves two round trips. */
static int spread(struct slab *slab, char *data, size_t bytes, int root)
{
	size_t parts = root < 0 ? xg_world_size(slab->job) : 1, stride = root < 0 ? bytes : 0;
	int own = xg_rank(slab->job), err;

	if (bytes <= collective_room(slab->job) / parts)
		err = collective_share(slab->job, &slab->terms, data, parts * bytes, own * stride,
				       root < 0 || root == own ? bytes : 0);
	else
		err = spread_slabs(slab, data, bytes, stride, root);
	free(slab->plan.parts);
	return err;
}

int xg_allgather(struct xg_job *job, const void *in, size_t bytes, void *out)
{
	struct slab slab;

	begin(&slab, job, "the size of an all-gather", bytes, 0, in && out);
	if (bytes && in && out)
		memmove((char *)out + xg_rank(job) * bytes, in, bytes);
	return spread(&slab, out, bytes, -1);
}

int xg_broadcast(struct xg_job *job, void *data, size_t bytes, int root)
{
	struct slab slab;

	begin(&slab, job, "the size or root of a broadcast", bytes, root, data);
	if (root < 0 || root >= xg_world_size(job))
		slab.terms.refusal =
			error_set(-EINVAL, "there is no rank %d to broadcast from", root);
	return spread(&slab, data, bytes, root);
}

/* Each rank sums an equal share of the blocks, and fetches the others' shares. */
static int reduce_slab(struct slab *slab, const void *in, char *out, size_t bytes,
		       enum xg_precision precision)
{
	int size = xg_world_size(slab->job), own = xg_rank(slab->job), err;
	size_t share_bytes = (blocks_in(bytes) + size - 1) / size * BLOCK_BYTES;
	struct block_plan *plan = &slab->plan;

	/* Apart from out, which may be the input. */
	plan->share = allocate(slab, share_bytes, 1);
	for (int rank = 0; !slab->terms.refusal && bytes && rank < size; rank++) {
		size_t first = earlier(rank * share_bytes, bytes);

		plan->parts[rank].data = out + first;
		plan->parts[rank].bytes = earlier(bytes - first, share_bytes);
	}
	plan->share_first = own * share_bytes / BLOCK_BYTES;
	plan->share_blocks = slab->terms.refusal ? 0 : blocks_in(plan->parts[own].bytes);
	plan->terms = open_table(slab, 0, in, bytes, precision, XG_FLAG_UNCACHED);
	plan->results =
		open_table(slab, 1, plan->share, share_bytes, PRECISION_WORDS, XG_FLAG_STREAM);
	err = move_slab(slab);
	if (!err && plan->share_blocks)
		memcpy(plan->parts[own].data, plan->share, plan->parts[own].bytes);
	free(plan->share);
	return err;
}

/* A carry would spill from one 32-bit lane into the next, so each gets a whole word. */
static int reduce_int32_slab(struct slab *slab, const int32_t *in, int32_t *out, size_t count)
{
	int64_t *words = allocate(slab, count, sizeof(*words));
	int err;

	for (size_t i = 0; !slab->terms.refusal && i < count; i++)
		words[i] = in[i];
	err = reduce_slab(slab, words, (char *)words, count * sizeof(*words), PRECISION_WORDS);
	for (size_t i = 0; !err && !slab->terms.refusal && i < count; i++)
		out[i] = (int32_t)words[i];
	free(words);
	return err;
}

int xg_allreduce(struct xg_job *job, const void *in, void *out, size_t count, enum xg_type type)
{
	size_t width = type == XG_INT64 ? sizeof(int64_t) : sizeof(int32_t), at = 0;
	struct slab slab;
	int err;

	begin(&slab, job, "the count or type of an all-reduce", count, type, in && out);
	if ((unsigned int)type > XG_INT64)
		slab.terms.refusal = error_set(-EINVAL, "there is no type %d", type);
	do {
		size_t length = earlier(count - at, SLAB_BYTES / sizeof(int64_t));
		const void *from = at ? (const char *)in + at * width : in;
		void *to = at ? (char *)out + at * width : out;

		if (type == XG_INT32)
			err = reduce_int32_slab(&slab, from, to, length);
		else
			err = reduce_slab(&slab, from, to, length * width,
					  type == XG_FLOAT32 ? XG_PRECISION_AUTO : PRECISION_WORDS);
		at += length;
	} while (at < count && !err);
	free(slab.plan.parts);
	return err;
}
