// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* xg_alltoallv(). */
#include <errno.h>

#include "collective.h"
#include "exchange.h"

#define MOST_BYTES (1ULL << 40) /* for one peer: chunks have 32-bit numbers */

static bool is_over(const void *subject)
{
	const struct engine *engine = subject;

	return exchange_done(engine->exchange) || engine->failure;
}

int alltoall_run(struct xg_job *job, const struct terms *terms, struct xg_table *table,
		 const struct iovec *send, struct iovec *receive, bool lengths_known)
{
	struct engine *engine = job->engine;
	int err;

	job_enter(job);
	if (!terms->refusal)
		exchange_offer(engine->exchange, send, lengths_known);
	job_exit(job);
	err = collective_meet(job, terms, table);
	job_enter(job);
	if (err)
		exchange_withdraw(engine->exchange);
	else
		exchange_start(engine->exchange, receive);
	job_exit(job);
	collective_resume(job, table);
	if (err)
		return err;
	job_enter(job);
	job_drive(job, is_over, engine);
	err = engine->failure ? job_settle(job) : 0;
	job_exit(job);
	return err;
}

void alltoall_close(struct xg_job *job)
{
	job_enter(job);
	exchange_withdraw(job->engine->exchange);
	job_exit(job);
}

static uint64_t transfer_mark(uint64_t from, uint64_t to, uint64_t bytes)
{
	return xg_mix(xg_mix(from * XG_MAX_RANKS + to + 1) + bytes);
}

static int check_buffer(const struct iovec *buffer, int rank)
{
	if (buffer->iov_len > MOST_BYTES)
		return error_set(-EINVAL,
				 "the buffer for rank %d has %zu bytes; the limit is 1 TiB", rank,
				 buffer->iov_len);
	if (buffer->iov_len && !buffer->iov_base)
		return error_set(-EINVAL, "the buffer for rank %d is NULL", rank);
	return 0;
}

int xg_alltoallv(struct xg_job *job, const struct iovec *send, const struct iovec *receive)
{
	struct terms terms = { .subject = "the lengths of an all-to-all" };
	int own = xg_rank(job), err;

	if (!send || !receive)
		terms.refusal = error_set(-EINVAL, "an array of buffers is NULL");
	for (int rank = 0; rank < xg_world_size(job) && !terms.refusal; rank++) {
		terms.refusal =
			check_buffer(&send[rank], rank) ?: check_buffer(&receive[rank], rank);
		terms.balance += transfer_mark(own, rank, send[rank].iov_len) -
				 transfer_mark(rank, own, receive[rank].iov_len);
	}
	/* With the lengths known, the array itself isn't written. */
	err = alltoall_run(job, &terms, NULL, send, (struct iovec *)receive, true)
		      ?: xg_barrier(job);
	alltoall_close(job);
	return err;
}
