// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * xg_update_tables(). Each rank sends its gradients to the owners of their rows, who add them up.
 *
 * For an unreplicated table on the switched route, only their numbers are sent. The gradients form
 * a scratch table, in which each owner looks up a bag for each of its rows, so that switches do the
 * adding. As in any lookup a retry is harmless, so each gradient counts exactly once.
 */
#include <inttypes.h>

#include "common/hash.h"
#include "common/options.h"
#include "gradients.h"
#include "optimiser.h"
#include "revision.h"
#include "touches.h"

/* With this many ids to a gradient, other owners are likely to ask for it too. */
#define IDS_WORTH_CACHING 2

struct table_update {
	struct xg_table_step given;
	struct xg_optimiser optimiser;
	struct gradients gradients;
	struct touches touches;
};

struct update {
	struct revision revision;
	const struct xg_table_step *steps;
	size_t count;
	struct table_update *tables;
};

static struct update *update_of(struct operation *op)
{
	return container_of(op, struct update, revision.op);
}

static int step_rows(struct revision *revision)
{
	struct update *update = update_of(&revision->op);
	int err = operation_close_request(&revision->op);

	for (size_t i = 0; i < update->count && !err; i++) {
		struct table_update *one = &update->tables[i];

		optimiser_prepare(&one->optimiser);
		if (!optimiser_step(&one->optimiser, revision->tables[i], &one->touches,
				    revision->op.arena))
			err = error_no_memory();
	}
	return err;
}

static void sum_gradients(struct operation *op)
{
	struct update *update = update_of(op);
	struct revision *revision = &update->revision;
	bool made = (op->request = request_new(update->count));

	for (size_t i = 0; i < update->count && made; i++) {
		const struct consignment *consignment = &revision->consignments[i];
		struct touches *touches = &update->tables[i].touches;
		struct xg_table *scratch = revision->scratch[i];

		made = consignment->cargo == CARGO_NUMBER
			       ? touches_request_sums(touches, consignment, scratch, op->arena,
						      op->request)
			       : touches_sum(touches, consignment, scratch ? scratch->scales : NULL,
					     op->arena);
	}
	if (!made) {
		operation_fail_job(op,
				   error_set(-ENOMEM, "out of memory for the ranks' gradients"));
		return;
	}
	operation_look_up(op, op->request);
	revision_commit(op);
}

/* At fixed precision, a scratch table also gives the gradients their scales. */
static int make_scratch(struct revision *revision, size_t number, const struct gradients *gradients)
{
	const struct xg_table *table = gradients->table;
	size_t bytes = table_dim(table) * sizeof(float);
	struct xg_table_opts opts = {
		.dim = table_dim(table),
		.precision = table->scales ? XG_PRECISION_FIXED : XG_PRECISION_AUTO,
		.shard = bump_take(revision->op.arena, gradients->count, bytes),
	};
	struct xg_table *scratch;

	if (!opts.shard)
		return error_set(-ENOMEM, "out of memory for %zu gradients", gradients->count);
	for (size_t i = 0; i < gradients->count; i++)
		memcpy((char *)opts.shard + i * bytes, gradients->targets[i].sum, bytes);
	scratch = revision->scratch[number] =
		operation_new_scratch(&revision->op, opts, gradients->count, true, number);
	if (!scratch)
		return -ENOMEM;
	scratch->request_flags = gradients->id_count >= IDS_WORTH_CACHING * gradients->count
					 ? XG_FLAG_STREAM
					 : XG_FLAG_UNCACHED;
	table_measure(scratch);
	return 0;
}

static int consign(struct update *update, size_t number)
{
	struct table_update *one = &update->tables[number];
	const struct xg_table *table = one->gradients.table;
	bool pulled = table_pulls_gradients(table);
	int err = gradients_compute(&one->gradients);

	update->revision.consignments[number] = (struct consignment){
		.table = table,
		.cargo = pulled					       ? CARGO_NUMBER
			 : optimiser_needs_whole_rows(&one->optimiser) ? CARGO_ALL_COLUMNS
								       : CARGO_OWNED_COLUMNS,
		.targets = one->gradients.targets,
		.target_count = one->gradients.count,
		.recall = one->gradients.recall,
	};
	if (err || !(pulled || table->scales))
		return err;
	return make_scratch(&update->revision, number, &one->gradients);
}

static void compute_gradients(struct operation *op)
{
	struct update *update = update_of(op);
	int err = operation_close_request(op);

	for (size_t i = 0; i < update->count && !err; i++)
		err = consign(update, i);
	if (err)
		operation_refuse(op, err);
	else
		revision_deliver(&update->revision);
}

static int read_step(struct update *update, size_t number)
{
	struct table_update *one = &update->tables[number];
	struct revision *revision = &update->revision;
	/* The caller's struct may be of another size than ours. */
	const void *given = (const char *)update->steps + number * update->steps->size;
	int err = OPTIONS_COPY(&one->given, given, optimiser)
			  ?: catalog_check(revision->op.catalog, one->given.table)
			  ?: optimiser_check(&one->optimiser, one->given.optimiser, one->given.table);

	for (size_t i = 0; i < number && !err; i++)
		if (revision->tables[i] == one->given.table)
			return error_set(-EINVAL, "steps %zu and %zu are of the same table", i,
					 number);
	revision->tables[number] = one->given.table;
	one->gradients =
		(struct gradients){ .table = one->given.table, .arena = revision->op.arena };
	return err;
}

/* There is room to spell out only the first. */
static void describe(struct update *update)
{
	struct operation *op = &update->revision.op;
	uint64_t hash = 0;

	operation_describe(op, "table %u, %s", update->revision.tables[0]->index,
			   optimiser_text(&update->tables->optimiser).text);
	for (size_t i = 1; i < update->count; i++)
		hash = hash_text(hash + update->revision.tables[i]->index,
				 optimiser_text(&update->tables[i].optimiser).text);
	if (update->count > 1)
		operation_describe(op, ", and %zu more (%" PRIx64 ")", update->count - 1, hash);
}

static int allocate(struct update *update)
{
	struct revision *revision = &update->revision;
	struct bump_arena *arena = revision->op.arena;

	if (!update->steps || !update->count || update->count > XG_MAX_TABLES)
		return error_set(-EINVAL, "an update takes from 1 to %d tables", XG_MAX_TABLES);
	update->tables = bump_take_zeros(arena, update->count, sizeof(*update->tables));
	revision->tables = bump_take(arena, update->count, sizeof(void *));
	revision->scratch = bump_take_zeros(arena, update->count, sizeof(void *));
	revision->consignments = bump_take(arena, update->count, sizeof(struct consignment));
	if (!update->tables || !revision->tables || !revision->scratch || !revision->consignments)
		return error_no_memory();
	revision->count = update->count;
	return 0;
}

static int prepare(struct update *update)
{
	struct operation *op = &update->revision.op;
	int err = allocate(update);
	size_t lookups = 0;

	for (size_t i = 0; i < update->count && !err; i++) {
		err = read_step(update, i);
		lookups += min(update->tables[i].given.count, SIZE_MAX / XG_MAX_TABLES);
	}
	if (err)
		return err;
	describe(update);
	op->request = request_new(lookups);
	err = op->request ? 0 : -ENOMEM;
	for (struct table_update *one = update->tables;
	     one < update->tables + update->count && !err; one++)
		err = gradients_prepare(&one->gradients, op->catalog, one->given.lookups,
					one->given.count, op->request);
	return err;
}

static void begin(struct operation *op)
{
	int err = prepare(update_of(op));

	if (err) {
		operation_refuse(op, err);
	} else if (op->request->count) {
		operation_look_up(op, op->request);
		operation_then(op, compute_gradients);
	} else {
		compute_gradients(op);
	}
}

static void release(struct operation *op)
{
	struct update *update = update_of(op);

	for (size_t i = 0; i < update->revision.count; i++)
		gradients_free(&update->tables[i].gradients);
	revision_free(op);
}

struct operation *update_new(const struct xg_table_step *steps, size_t count)
{
	struct update *update = operation_new(
		sizeof(*update), "the table or the optimiser of an update", begin, release);

	if (!update)
		return NULL;
	update->revision.after_delivery = sum_gradients;
	update->revision.write = step_rows;
	update->steps = steps;
	update->count = count;
	return &update->revision.op;
}
