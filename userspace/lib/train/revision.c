// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <stdlib.h>

#include "lib/lookup/group.h"
#include "revision.h"

static struct revision *revision_of(const struct operation *op)
{
	return container_of(op, struct revision, op);
}

int revision_check_table(struct revision *revision)
{
	int err = catalog_check(revision->op.catalog, revision->table);

	if (!err)
		operation_describe(&revision->op, "table %u", revision->table->index);
	return err;
}

int revision_address(struct revision *revision, const int64_t *ids, size_t count)
{
	uint32_t size = revision->op.config->size;
	size_t bytes = revision->message_bytes;
	int64_t offsets[XG_MAX_RANKS + 1];

	revision->places = count < UINT32_MAX
				   ? reallocarray(NULL, count + 1, sizeof(*revision->places))
				   : NULL;
	revision->messages = reallocarray(NULL, count + 1, bytes);
	revision->send = calloc(size, sizeof(*revision->send));
	if (!revision->places || !revision->messages || !revision->send)
		return error_set(-ENOMEM, "out of memory for %zu ids", count);
	for (size_t i = 0; i < count; i++)
		revision->places[i] = (uint32_t)ids[i] % size;
	group_places(revision->places, count, offsets, size);
	for (size_t i = 0; i < count; i++)
		*(uint32_t *)revision_message(revision, i) = (uint32_t)ids[i] / size;
	for (uint32_t rank = 0; rank < size; rank++)
		revision->send[rank] =
			(struct iovec){ revision->messages + offsets[rank] * bytes,
					(offsets[rank + 1] - offsets[rank]) * bytes };
	revision->op.exchange = (struct exchange){ .send = revision->send, .kind = OFFER_BORROWED };
	return exchange_init(&revision->op.exchange, (int)size);
}

static bool is_valid(const struct revision *revision, struct iovec inbox)
{
	if (inbox.iov_len % revision->message_bytes)
		return false;
	for (size_t at = 0; at < inbox.iov_len; at += revision->message_bytes)
		if (*(const uint32_t *)((const char *)inbox.iov_base + at) >=
		    revision->table->shard_rows)
			return false;
	return true;
}

static void check_messages(struct operation *op)
{
	struct revision *revision = revision_of(op);

	for (int rank = 0; revision->message_bytes && rank < op->config->size; rank++) {
		if (is_valid(revision, revision_inbox(revision, rank)))
			continue;
		operation_fail_job(
			op, error_set(-EPROTO, "rank %d sent a row that isn't this rank's", rank));
		return;
	}
	revision->after_delivery(op);
}

/* Once this meeting is over, no rank has a lookup of the old version in flight. */
static void meet_and_exchange(struct operation *op)
{
	struct revision *revision = revision_of(op);

	op->orders.offer = op->orders.fetch = revision->message_bytes != 0;
	if (revision->scratch) {
		operation_publish(op, revision->scratch, check_messages);
		return;
	}
	operation_meet(op, NULL, 0, NULL);
	operation_then(op, check_messages);
}

static bool is_drained(const struct operation *op)
{
	return !op->closed_table->open_lookups;
}

static void close_table(struct operation *op)
{
	struct revision *revision = revision_of(op);

	if (revision->scratch)
		catalog_put(op->catalog, revision->scratch);
	revision->scratch_served = true;
	op->closed_table = revision->table;
	op->ready = is_drained;
	operation_then(op, meet_and_exchange);
}

void revision_deliver(struct revision *revision)
{
	operation_then_exclusive(&revision->op, close_table);
}

static void write_shard(struct operation *op)
{
	struct revision *revision = revision_of(op);
	int err = revision->write(revision);

	if (err) {
		operation_fail_job(op, err);
		return;
	}
	table_settle(revision->table);
	operation_publish(op, revision->table, operation_done);
}

/* A late duplicate of a request has the old key, so from now on it reads no rows. */
static void retire_version(struct operation *op)
{
	struct xg_table *table = revision_of(op)->table;

	table_set_version(table, table->version + 1);
	operation_then(op, write_shard);
}

void revision_commit(struct operation *op)
{
	operation_then_exclusive(op, retire_version);
}

void revision_free(struct revision *revision)
{
	if (!revision->scratch_served)
		table_free(revision->scratch);
	free(revision->send);
	free(revision->messages);
	free(revision->places);
	operation_free(&revision->op);
}
