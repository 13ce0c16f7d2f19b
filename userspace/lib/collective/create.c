// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* xg_table_create() and xg_table_free(). */
#include <inttypes.h>

#include "collectives.h"
#include "common/options.h"

struct creation {
	struct operation op;
	const struct xg_table_opts *given;
	struct xg_table *table; /* until the catalog has it */
	struct xg_table **created;
};

struct removal {
	struct operation op;
	struct xg_table *table;
};

static void keep_table(struct operation *op)
{
	*container_of(op, struct creation, op)->created = op->unconfirmed;
	op->unconfirmed = NULL;
}

/* Other ranks may ask for rows as soon as the meeting is over for them. */
static void serve_table(struct operation *op)
{
	struct creation *creation = container_of(op, struct creation, op);

	op->unconfirmed = creation->table;
	creation->table = NULL;
	catalog_put(op->catalog, op->unconfirmed);
	operation_announce(op, &op->unconfirmed, 1, keep_table);
}

static int build(struct creation *creation, const struct xg_table_opts *opts)
{
	const struct operation *op = &creation->op;
	int index = catalog_free_index(op->catalog), err;

	if ((unsigned int)opts->precision > XG_PRECISION_HALF)
		return error_set(-EINVAL, "there is no precision %d", opts->precision);
	if (index < 0)
		return error_set(-EINVAL, "a job may have %d tables", XG_MAX_TABLES);
	err = table_new(op->config, opts, index, op->nonce, &creation->table);
	if (!err && !opts->shard && creation->table->shard.rows)
		return error_set(-EINVAL, "rank %d has rows of the table, but its shard is NULL",
				 op->config->rank);
	return err;
}

static void make_table(struct operation *op)
{
	static const char *const precisions[] = { "auto", "fixed", "ieee", "half" };
	static const char *const storages[] = { "", " of float16", " of bfloat16", " of int8" };
	struct creation *creation = container_of(op, struct creation, op);
	struct xg_table_opts opts;
	int err = OPTIONS_COPY(&opts, creation->given, shard) ?: build(creation, &opts);

	if (err) {
		operation_refuse(op, err);
		return;
	}
	operation_describe(op, "precision %s, %" PRIu64 " x %u%s", precisions[opts.precision],
			   opts.rows, opts.dim, storages[opts.storage]);
	if (opts.layout)
		operation_describe(op, ", %s", layout_text(&creation->table->layout).text);
	/* An index may be used again, so a version comes from the round, which never is. */
	table_set_version(creation->table, op->round);
	table_measure(creation->table);
	operation_then_exclusive(op, serve_table);
}

static void release(struct operation *op)
{
	table_free(container_of(op, struct creation, op)->table);
	operation_free(op);
}

struct operation *create_table_new(const struct xg_table_opts *opts, struct xg_table **created)
{
	struct creation *creation = operation_new(
		sizeof(*creation), "a table's precision, shape or layout", make_table, release);

	if (!creation)
		return NULL;
	creation->given = opts;
	creation->created = created;
	return &creation->op;
}

static struct xg_table *doomed_table(struct operation *op)
{
	return container_of(op, struct removal, op)->table;
}

static void drop_table(struct operation *op)
{
	catalog_drop(op->catalog, doomed_table(op)->index);
}

static void meet_without_lookups(struct operation *op)
{
	operation_meet(op, NULL, 0, NULL);
	operation_then_exclusive(op, drop_table);
}

static void close_table(struct operation *op)
{
	int err = catalog_check(op->catalog, doomed_table(op));

	if (err) {
		operation_refuse(op, err);
		return;
	}
	operation_describe(op, "table %u", doomed_table(op)->index);
	operation_close_table(op, doomed_table(op));
	operation_then(op, meet_without_lookups);
}

struct operation *free_table_new(struct xg_table *table)
{
	struct removal *removal =
		operation_new(sizeof(*removal), "the table to free", NULL, operation_free);

	if (!removal)
		return NULL;
	removal->table = table;
	operation_then_exclusive(&removal->op, close_table);
	return &removal->op;
}
