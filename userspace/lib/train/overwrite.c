// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Overwriting a whole table, as loading does. It stays closed between the two operations. */
#include "revision.h"

struct overwrite {
	struct revision revision;
	struct xg_table *table;
	int error; /* of the caller's writing */
};

static struct overwrite *overwrite_of(struct operation *op)
{
	return container_of(op, struct overwrite, revision.op);
}

static int keep_closed(struct revision *revision)
{
	revision->op.leaves_tables_closed = true;
	return 0;
}

static void close_table(struct operation *op)
{
	struct revision *revision = revision_of(op);
	int err = revision_use_table(revision, &overwrite_of(op)->table);

	revision->after_delivery = revision_commit;
	revision->write = keep_closed;
	if (err)
		operation_refuse(op, err);
	else
		revision_deliver(revision);
}

static int measure(struct revision *revision)
{
	table_measure(*revision->tables);
	return 0;
}

static void reopen_table(struct operation *op)
{
	struct overwrite *overwrite = overwrite_of(op);
	int err = overwrite->error ?: revision_use_table(&overwrite->revision, &overwrite->table);

	overwrite->revision.write = measure;
	if (err)
		operation_fail_job(op, err);
	else
		revision_commit(op);
}

static struct operation *overwrite_new(struct xg_table *table, int error, step_fn *first)
{
	struct overwrite *overwrite =
		operation_new(sizeof(*overwrite), "the table to load", first, revision_free);

	if (!overwrite)
		return NULL;
	overwrite->table = table;
	overwrite->error = error;
	return &overwrite->revision.op;
}

struct operation *overwrite_begin_new(struct xg_table *table)
{
	return overwrite_new(table, 0, close_table);
}

struct operation *overwrite_end_new(struct xg_table *table, int error)
{
	return overwrite_new(table, error, reopen_table);
}
