// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* xg_alltoallv(). */
#include <errno.h>

#include "collectives.h"

struct alltoall {
	struct operation op;
	/* Both are summed over the ranks. */
	struct {
		uint64_t imbalance; /* 0 if every rank expects the lengths that it is sent */
		uint64_t borrowers; /* ranks that have not copied their buffers */
	} totals;
};

static void add_words(void *into, const void *other, size_t bytes)
{
	for (size_t i = 0; i < bytes / sizeof(uint64_t); i++)
		((uint64_t *)into)[i] += ((const uint64_t *)other)[i];
}

static uint64_t hash_of_transfer(uint64_t from, uint64_t to, uint64_t bytes)
{
	return xg_mix(xg_mix(from * XG_MAX_RANKS + to + 1) + bytes);
}

static int check_buffers(const struct iovec *buffers, int size)
{
	if (!buffers)
		return error_set(-EINVAL, "an array of buffers is NULL");
	for (int rank = 0; rank < size; rank++) {
		if (buffers[rank].iov_len > MOST_MESSAGE_BYTES)
			return error_set(-EINVAL,
					 "the buffer for rank %d has %zu bytes; the limit is 1 TiB",
					 rank, buffers[rank].iov_len);
		if (buffers[rank].iov_len && !buffers[rank].iov_base)
			return error_set(-EINVAL, "the buffer for rank %d is NULL", rank);
	}
	return 0;
}

static void await_other_ranks(struct operation *op)
{
	if (container_of(op, struct alltoall, op)->totals.borrowers)
		operation_meet(op, NULL, 0, NULL);
	operation_then(op, operation_done);
}

/* The other ranks' parts are on their way meanwhile. */
static void copy_own_part(struct operation *op)
{
	const struct iovec *own = &op->exchange.send[op->config->rank];

	if (own->iov_len)
		memmove(op->exchange.receive[op->config->rank].iov_base, own->iov_base,
			own->iov_len);
	operation_then(op, await_other_ranks);
}

static bool at_once(const struct operation *op __attribute__((unused)))
{
	return true;
}

static void fetch(struct operation *op)
{
	if (container_of(op, struct alltoall, op)->totals.imbalance) {
		operation_refuse(
			op, error_set(-EINVAL, "ranks disagree on the lengths of an all-to-all"));
		return;
	}
	op->orders.fetch = true;
	op->ready = at_once;
	operation_then(op, copy_own_part);
}

static void offer(struct operation *op)
{
	struct alltoall *alltoall = container_of(op, struct alltoall, op);
	struct exchange *exchange = &op->exchange;
	int own = op->config->rank, size = op->config->size;
	uint64_t bytes = 0;
	int err;

	exchange->channels = op->config->channels;
	err = check_buffers(exchange->send, size) ?: check_buffers(exchange->receive, size)
			  ?: exchange_init(exchange, size);
	if (err) {
		operation_refuse(op, err);
		return;
	}
	for (int rank = 0; rank < size; rank++) {
		alltoall->totals.imbalance +=
			hash_of_transfer(own, rank, exchange->send[rank].iov_len) -
			hash_of_transfer(rank, own, exchange->receive[rank].iov_len);
		bytes += rank == own ? 0 : exchange->send[rank].iov_len;
	}
	exchange->kind = exchange_offer_kind(bytes);
	alltoall->totals.borrowers = exchange->kind == OFFER_BORROWED;
	operation_meet(op, &alltoall->totals, sizeof(alltoall->totals), add_words);
	op->orders.offer = true;
	operation_then(op, fetch);
}

struct operation *alltoall_new(const struct iovec *send, const struct iovec *receive)
{
	struct operation *op = operation_new(sizeof(struct alltoall), NULL, offer, operation_free);

	if (op)
		op->exchange = (struct exchange){ .send = send, .receive = receive };
	return op;
}
