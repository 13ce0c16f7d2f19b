// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "revision.h"

int revision_use_table(struct revision *revision, struct xg_table **table)
{
	int err = catalog_check(revision->op.catalog, *table);

	if (err)
		return err;
	revision->tables = table;
	revision->count = 1;
	operation_describe(&revision->op, "table %u", (*table)->index);
	return 0;
}

static void unpack(struct operation *op)
{
	struct revision *revision = revision_of(op);
	int err = 0;

	for (int rank = 0; revision->consignments && rank < op->config->size && !err; rank++)
		err = parcels_unpack(revision->consignments, revision->count, revision->op.arena,
				     rank,
				     exchange_received(&op->exchange, op->config->rank, rank));
	if (err)
		operation_fail_job(op, err);
	else
		revision->after_delivery(op);
}

/* Once this meeting is over, no rank has a lookup of the old versions in flight. */
static void meet_and_exchange(struct operation *op)
{
	struct revision *revision = revision_of(op);

	op->orders.offer = op->orders.fetch = revision->consignments;
	operation_announce(op, revision->scratch, revision->scratch ? revision->count : 0, unpack);
}

static void close_tables(struct operation *op)
{
	struct revision *revision = revision_of(op);

	for (size_t i = 0; i < revision->count; i++) {
		if (revision->scratch && revision->scratch[i])
			catalog_put(op->catalog, revision->scratch[i]);
		operation_close_table(op, revision->tables[i]);
	}
	revision->scratch_served = true;
	operation_then(op, meet_and_exchange);
}

static int pack(struct revision *revision)
{
	struct operation *op = &revision->op;
	struct iovec *send = bump_take(revision->op.arena, op->config->size, sizeof(*send));

	if (!send)
		return error_no_memory();
	op->exchange = (struct exchange){ .send = send, .kind = OFFER_BORROWED };
	return parcels_pack(revision->consignments, revision->count, revision->op.arena, send)
		       ?: exchange_init(&op->exchange, op->config->size);
}

void revision_deliver(struct revision *revision)
{
	int err = revision->consignments ? pack(revision) : 0;

	if (err)
		operation_refuse(&revision->op, err);
	else
		operation_then_exclusive(&revision->op, close_tables);
}

static void write_shards(struct operation *op)
{
	struct revision *revision = revision_of(op);
	int err = revision->write(revision);

	if (err) {
		operation_fail_job(op, err);
		return;
	}
	for (size_t i = 0; i < revision->count; i++)
		table_settle(revision->tables[i]);
	operation_announce(op, revision->tables, revision->count, operation_done);
}

/* A late duplicate of a request has the old key, so from now on it reads no rows. */
static void retire_versions(struct operation *op)
{
	struct revision *revision = revision_of(op);

	for (size_t i = 0; i < revision->count; i++)
		table_set_version(revision->tables[i], op->round);
	operation_then(op, write_shards);
}

void revision_commit(struct operation *op)
{
	operation_then_exclusive(op, retire_versions);
}

void revision_free(struct operation *op)
{
	struct revision *revision = revision_of(op);

	for (size_t i = 0; revision->scratch && !revision->scratch_served && i < revision->count;
	     i++)
		table_free(revision->scratch[i]);
	operation_free(op);
}
