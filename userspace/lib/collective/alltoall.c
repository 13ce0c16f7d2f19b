// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * xg_alltoallv(). Slow links are busiest while all ranks push their openings in step. So there, as
 * much as all messages have goes a piece at a time, and then the rest in one exchange.
 */
#include <errno.h>
#include <stdlib.h>

#include "collectives.h"
#include "common/limits.h"

struct totals {
	uint64_t imbalance; /* 0 if every rank expects the lengths that it is sent */
	uint64_t borrowers; /* ranks that have not copied their buffers */
	uint64_t shortest;  /* of the messages between ranks */
	uint64_t longest;
};

struct alltoall {
	struct operation op;
	const struct iovec *send;
	const struct iovec *receive;
	struct totals totals; /* of all ranks, once they have met */
	struct iovec *pieces; /* by rank: those to send, and then those to receive */
	size_t piece_bytes;
	size_t done; /* bytes of every message, with the pieces in hand */
};

static struct alltoall *alltoall_of(struct operation *op)
{
	return container_of(op, struct alltoall, op);
}

static void merge_totals(void *into, const void *other, size_t bytes __attribute__((unused)))
{
	struct totals *totals = into;
	const struct totals *more = other;

	totals->imbalance += more->imbalance;
	totals->borrowers += more->borrowers;
	totals->shortest = min(totals->shortest, more->shortest);
	totals->longest = max(totals->longest, more->longest);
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

static struct iovec piece_of(struct iovec message, size_t first, size_t bytes)
{
	if (first >= message.iov_len)
		return (struct iovec){};
	return (struct iovec){ (char *)message.iov_base + first,
			       min(message.iov_len - first, bytes) };
}

static void offer_pieces(struct alltoall *all, size_t bytes)
{
	int size = all->op.config->size;

	for (int rank = 0; rank < size; rank++) {
		all->pieces[rank] = piece_of(all->send[rank], all->done, bytes);
		all->pieces[size + rank] = piece_of(all->receive[rank], all->done, bytes);
	}
	all->done += bytes;
	all->op.orders.offer = true;
}

static step_fn fetch;

static void go_on(struct operation *op)
{
	struct alltoall *all = alltoall_of(op);

	if (all->done < all->totals.longest) {
		operation_meet(op, NULL, 0, NULL);
		offer_pieces(all, all->done < all->totals.shortest ? all->piece_bytes
								   : MOST_MESSAGE_BYTES);
		operation_then(op, fetch);
		return;
	}
	if (all->totals.borrowers)
		operation_meet(op, NULL, 0, NULL);
	operation_then(op, operation_done);
}

/* The other ranks' parts are on their way meanwhile. */
static void copy_own_part(struct operation *op)
{
	const struct alltoall *all = alltoall_of(op);
	const struct iovec *own = &all->send[op->config->rank];

	if (own->iov_len)
		memmove(all->receive[op->config->rank].iov_base, own->iov_base, own->iov_len);
	operation_then(op, go_on);
}

static bool at_once(const struct operation *op __attribute__((unused)))
{
	return true;
}

static void fetch(struct operation *op)
{
	op->orders.fetch = true;
	operation_then(op, go_on);
}

static void fetch_first(struct operation *op)
{
	if (alltoall_of(op)->totals.imbalance) {
		operation_refuse(
			op, error_set(-EINVAL, "ranks disagree on the lengths of an all-to-all"));
		return;
	}
	op->orders.fetch = true;
	op->ready = at_once;
	operation_then(op, copy_own_part);
}

static int prepare(struct alltoall *all)
{
	const struct job_config *config = all->op.config;
	bool slow = config->size > 2 && is_slow_link(config->fabric.rate);

	all->pieces = calloc(config->size, 2 * sizeof(*all->pieces));
	if (!all->pieces)
		return error_no_memory();
	all->piece_bytes = slow ? mailbox_nominal_opening(config) : MOST_MESSAGE_BYTES;
	all->op.exchange = (struct exchange){ .send = all->pieces,
					      .receive = all->pieces + config->size,
					      .channels = config->channels };
	return exchange_init(&all->op.exchange, config->size);
}

static void begin(struct operation *op)
{
	struct alltoall *all = alltoall_of(op);
	struct totals *totals = &all->totals;
	int own = op->config->rank, size = op->config->size;
	int err = check_buffers(all->send, size) ?: check_buffers(all->receive, size) ?: prepare(all);
	uint64_t bytes = 0;

	if (err) {
		operation_refuse(op, err);
		return;
	}
	totals->shortest = MOST_MESSAGE_BYTES;
	for (int rank = 0; rank < size; rank++) {
		size_t length = all->send[rank].iov_len;

		totals->imbalance += hash_of_transfer(own, rank, length) -
				     hash_of_transfer(rank, own, all->receive[rank].iov_len);
		if (rank == own)
			continue;
		bytes += length;
		totals->shortest = min(totals->shortest, length);
		totals->longest = max(totals->longest, length);
	}
	op->exchange.kind = exchange_offer_kind(bytes);
	totals->borrowers = op->exchange.kind == OFFER_BORROWED;
	operation_meet(op, totals, sizeof(*totals), merge_totals);
	offer_pieces(all, all->piece_bytes);
	operation_then(op, fetch_first);
}

static void release(struct operation *op)
{
	free(alltoall_of(op)->pieces);
	operation_free(op);
}

struct operation *alltoall_new(const struct iovec *send, const struct iovec *receive)
{
	struct alltoall *all = operation_new(sizeof(*all), NULL, begin, release);

	if (!all)
		return NULL;
	all->send = send;
	all->receive = receive;
	return &all->op;
}
