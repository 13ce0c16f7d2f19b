// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Overwriting a whole table, as loading does. */
#include "revision.h"

struct overwrite {
	struct revision revision;
	struct xg_table *table;
	int (*fill)(void *context);
	void *context;
};

static int fill_shard(struct revision *revision)
{
	const struct overwrite *overwrite = container_of(revision, struct overwrite, revision);
	int err = overwrite->fill(overwrite->context);

	if (!err)
		table_measure(overwrite->table);
	return err;
}

static void begin(struct operation *op)
{
	struct revision *revision = revision_of(op);
	int err = revision_use_table(revision,
				     &container_of(revision, struct overwrite, revision)->table);

	if (err)
		operation_refuse(op, err);
	else
		revision_deliver(revision);
}

struct operation *overwrite_new(struct xg_table *table, int (*fill)(void *context), void *context)
{
	struct overwrite *overwrite =
		operation_new(sizeof(*overwrite), "the table to load", begin, revision_free);

	if (!overwrite)
		return NULL;
	overwrite->table = table;
	overwrite->revision.after_delivery = revision_commit;
	overwrite->revision.write = fill_shard;
	overwrite->fill = fill;
	overwrite->context = context;
	return &overwrite->revision.op;
}
