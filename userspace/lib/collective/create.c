// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* xg_table_create(). */
#include <errno.h>
#include <inttypes.h>

#include "collectives.h"
#include "common/options.h"

struct creation {
	struct operation op;
	const struct xg_table_opts *given;
	struct xg_table *table;
	struct xg_table **created;
};

static int check_options(const struct operation *op, const struct xg_table_opts *opts)
{
	const struct job_config *config = op->config;

	if (!opts->dim || opts->dim > XG_MAX_DIM)
		return error_set(-EINVAL, "a table's dim must be from 1 to %d, not %u", XG_MAX_DIM,
				 opts->dim);
	if (opts->rows > max_table_rows(opts->dim))
		return error_set(-EINVAL,
				 "a table of dim %u may have %" PRIu64 " rows, not %" PRIu64,
				 opts->dim, max_table_rows(opts->dim), opts->rows);
	if ((unsigned int)opts->precision > XG_PRECISION_IEEE)
		return error_set(-EINVAL, "there is no precision %d", opts->precision);
	if (!opts->shard && shard_rows(opts->rows, config->rank, config->size))
		return error_set(-EINVAL, "rank %d has rows of the table, but its shard is NULL",
				 config->rank);
	if (op->catalog->count == XG_MAX_TABLES)
		return error_set(-EINVAL, "a job may have %d tables", XG_MAX_TABLES);
	return 0;
}

/* Until now the table was served, but its index could be taken again. */
static void keep_table(struct operation *op)
{
	struct creation *creation = container_of(op, struct creation, op);

	*creation->created = op->catalog->tables[op->catalog->count++];
}

/* Other ranks may ask for rows as soon as the meeting is over for them. */
static void serve_table(struct operation *op)
{
	struct creation *creation = container_of(op, struct creation, op);
	struct xg_table *table = creation->table;

	creation->table = NULL;
	catalog_put(op->catalog, table);
	operation_publish(op, table, keep_table);
}

static void make_table(struct operation *op)
{
	static const char *const precisions[] = { "auto", "fixed", "ieee" };
	struct creation *creation = container_of(op, struct creation, op);
	const struct job_config *config = op->config;
	struct xg_table_opts opts;
	int err = OPTIONS_COPY(&opts, creation->given, shard) ?: check_options(op, &opts);

	if (err) {
		operation_refuse(op, err);
		return;
	}
	operation_describe(op, "precision %s, %" PRIu64 " x %u", precisions[opts.precision],
			   opts.rows, opts.dim);
	creation->table = table_new(&opts, shard_rows(opts.rows, config->rank, config->size),
				    op->catalog->count, op->nonce);
	if (!creation->table) {
		operation_refuse(op, error_set(-ENOMEM, "rank %d is out of memory", config->rank));
		return;
	}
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
	struct creation *creation = operation_new(sizeof(*creation), "a table's precision or shape",
						  make_table, release);

	if (!creation)
		return NULL;
	creation->given = opts;
	creation->created = created;
	return &creation->op;
}
