// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* xg_allreduce(). Each rank sums an equal share of the blocks, and fetches the others' shares. */
#include <errno.h>
#include <stdlib.h>

#include "blocks.h"
#include "collectives.h"

#define SLAB_ELEMENTS (SLAB_BYTES / sizeof(int64_t))

struct allreduce {
	struct block_move move;
	const char *in;
	char *out;
	size_t count;
	enum xg_type type;
	size_t done;
	size_t length;	/* of the slab in hand */
	int64_t *words; /* for XG_INT32, since a carry would spill from one lane into the next */
	_Alignas(8) char small[MOST_MEETING_BYTES];
};

#define DEFINE_ADDER(name, type)                                       \
	static void name(void *into, const void *other, size_t bytes)  \
	{                                                              \
		DEFAULT_FLOAT_MODE;                                    \
                                                                       \
		for (size_t i = 0; i < bytes / sizeof(type); i++)      \
			((type *)into)[i] += ((const type *)other)[i]; \
	}

DEFINE_ADDER(add_float32, float)
DEFINE_ADDER(add_int32, uint32_t)
DEFINE_ADDER(add_int64, uint64_t)

static const struct {
	const char *name;
	size_t bytes;
	combine_fn *add;
} types[] = {
	[XG_FLOAT32] = { "float32", sizeof(float), add_float32 },
	[XG_INT32] = { "int32", sizeof(int32_t), add_int32 },
	[XG_INT64] = { "int64", sizeof(int64_t), add_int64 },
};

static struct allreduce *allreduce_of(struct operation *op)
{
	return container_of(op, struct allreduce, move.op);
}

static size_t share_bytes(const struct operation *op, size_t bytes)
{
	return (blocks_in(bytes) + op->config->size - 1) / op->config->size * BLOCK_BYTES;
}

static step_fn finish_slab;

static void move_next_slab(struct operation *op)
{
	struct allreduce *all = allreduce_of(op);
	size_t width = types[all->type].bytes, bytes, share;
	struct block_move *move = &all->move;
	char *out = all->out + all->done * width;

	all->length = min(all->count - all->done, SLAB_ELEMENTS);
	move->terms = (struct iovec){ (char *)all->in + all->done * width, all->length * width };
	if (all->words) {
		for (size_t i = 0; i < all->length; i++)
			all->words[i] = ((const int32_t *)move->terms.iov_base)[i];
		out = (char *)all->words;
		move->terms = (struct iovec){ out, all->length * sizeof(*all->words) };
	}
	bytes = move->terms.iov_len;
	share = share_bytes(op, bytes);
	for (int rank = 0; rank < op->config->size; rank++) {
		size_t first = min(rank * share, bytes);

		move->parts[rank].data = out + first;
		move->parts[rank].bytes = min(bytes - first, share);
	}
	move->first_own_block = op->config->rank * share / BLOCK_BYTES;
	move->precision = all->type == XG_FLOAT32 ? XG_PRECISION_AUTO : PRECISION_WORDS;
	move->after_slab = finish_slab;
	block_move_slab(move);
}

static void finish_slab(struct operation *op)
{
	struct allreduce *all = allreduce_of(op);
	const struct block_part *own = &all->move.parts[op->config->rank];

	memcpy(own->data, all->move.own_part, own->bytes);
	for (size_t i = 0; all->words && i < all->length; i++)
		((int32_t *)all->out)[all->done + i] = (int32_t)all->words[i];
	all->done += all->length;
	if (all->done < all->count)
		move_next_slab(op);
}

/* This rank's sums are kept apart from out, which may be the input. */
static int allocate(struct allreduce *all)
{
	size_t most = min(all->count, SLAB_ELEMENTS) *
		      (all->type == XG_FLOAT32 ? sizeof(float) : sizeof(int64_t));

	all->move.own_part = malloc(share_bytes(&all->move.op, most));
	all->words = all->type == XG_INT32 ? malloc(most) : NULL;
	if (!all->move.own_part || (all->type == XG_INT32 && !all->words))
		return error_set(-ENOMEM, "rank %d is out of memory", all->move.op.config->rank);
	return block_move_init(&all->move);
}

static void copy_small_result(struct operation *op)
{
	if (op->meeting.bytes)
		memcpy(allreduce_of(op)->out, op->meeting.data, op->meeting.bytes);
}

static void begin(struct operation *op)
{
	struct allreduce *all = allreduce_of(op);
	int err = 0;

	if ((unsigned int)all->type > XG_INT64)
		err = error_set(-EINVAL, "there is no type %d", all->type);
	else if (all->count && (!all->in || !all->out))
		err = error_set(-EINVAL, "a buffer is NULL on rank %d", op->config->rank);
	if (err) {
		operation_refuse(op, err);
		return;
	}
	operation_describe(op, "%zu of %s", all->count, types[all->type].name);
	if (all->count <= MOST_MEETING_BYTES / types[all->type].bytes) {
		size_t bytes = all->count * types[all->type].bytes;

		if (bytes)
			memcpy(all->small, all->in, bytes);
		operation_meet(op, all->small, bytes, types[all->type].add);
		operation_then(op, copy_small_result);
		return;
	}
	err = allocate(all);
	if (err)
		operation_refuse(op, err);
	else
		move_next_slab(op);
}

static void release(struct operation *op)
{
	struct allreduce *all = allreduce_of(op);

	free(all->words);
	free(all->move.own_part);
	block_move_free(&all->move);
}

struct operation *allreduce_new(const void *in, void *out, size_t count, enum xg_type type)
{
	struct allreduce *all =
		operation_new(sizeof(*all), "the count or type of an all-reduce", begin, release);

	if (!all)
		return NULL;
	all->in = in;
	all->out = out;
	all->count = count;
	all->type = type;
	return &all->move.op;
}
