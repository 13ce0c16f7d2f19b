// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* xg_replace(). New rows go to their owners in an all-to-all. */
#include "revision.h"

struct replacement {
	struct revision revision;
	struct xg_table *table;
	struct consignment consignment;
	const int64_t *ids;
	const float *values;
	size_t count;
};

static int consign(struct replacement *replacement)
{
	struct revision *revision = &replacement->revision;
	struct target *targets =
		bump_take(revision->op.arena, replacement->count, sizeof(*targets));

	if (!targets)
		return error_no_memory();
	for (size_t i = 0; i < replacement->count; i++)
		targets[i] = (struct target){
			.sum = (void *)(replacement->values + i * table_dim(replacement->table)),
			.ids = &replacement->ids[i],
			.id_count = 1,
		};
	replacement->consignment = (struct consignment){ .table = replacement->table,
							 .cargo = CARGO_OWNED_COLUMNS,
							 .targets = targets,
							 .target_count = replacement->count };
	revision->consignments = &replacement->consignment;
	return 0;
}

static int write_rows(struct revision *revision)
{
	struct xg_table *table = *revision->tables;
	DEFAULT_FLOAT_MODE;

	for (int rank = 0; rank < revision->op.config->size; rank++) {
		const struct parcel *parcel = &revision->consignments->parcels[rank];

		for (size_t i = 0; i < parcel->list.entry_count; i++)
			table_write_row(table, parcel->list.indexes[i],
					(const float *)parcel->cargo + i * table->shard.columns);
	}
	return 0;
}

static void begin(struct operation *op)
{
	struct replacement *replacement = container_of(op, struct replacement, revision.op);
	int err = revision_use_table(&replacement->revision, &replacement->table)
			  ?: rows_check(replacement->table, replacement->ids, replacement->values,
					replacement->count)
			  ?: consign(replacement);

	if (err)
		operation_refuse(op, err);
	else
		revision_deliver(&replacement->revision);
}

struct operation *replace_new(struct xg_table *table, const int64_t *ids, const float *values,
			      size_t count)
{
	struct replacement *replacement = operation_new(
		sizeof(*replacement), "the table whose rows to replace", begin, revision_free);

	if (!replacement)
		return NULL;
	replacement->revision.after_delivery = revision_commit;
	replacement->revision.write = write_rows;
	replacement->table = table;
	replacement->ids = ids;
	replacement->values = values;
	replacement->count = count;
	return &replacement->revision.op;
}
