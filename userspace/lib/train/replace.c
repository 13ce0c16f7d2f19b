// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* xg_replace(). New rows go to their owners in an all-to-all. */
#include <inttypes.h>

#include "revision.h"

struct new_row {
	uint32_t shard_row;
	float cells[];
};

struct replacement {
	struct revision revision;
	const int64_t *ids;
	const float *values;
	size_t count;
};

static int check_new_rows(const struct replacement *replacement)
{
	uint64_t rows = replacement->revision.table->rows;
	size_t bad;

	if (replacement->count && (!replacement->ids || !replacement->values))
		return error_set(-EINVAL, "ids or values is NULL");
	bad = ids_first_outside(replacement->ids, replacement->count, rows);
	if (bad < replacement->count)
		return error_set(-ERANGE,
				 "ids[%zu] is %" PRId64 ", outside a table of %" PRIu64 " rows",
				 bad, replacement->ids[bad], rows);
	return 0;
}

static int write_messages(struct replacement *replacement)
{
	struct revision *revision = &replacement->revision;
	uint32_t dim = revision->table->dim;
	int err;

	revision->message_bytes = sizeof(struct new_row) + dim * sizeof(float);
	err = revision_address(revision, replacement->ids, replacement->count);
	for (size_t i = 0; !err && i < replacement->count; i++)
		memcpy(((struct new_row *)revision_message(revision, i))->cells,
		       replacement->values + i * dim, dim * sizeof(float));
	return err;
}

static int write_rows(struct revision *revision)
{
	for (int rank = 0; rank < revision->op.config->size; rank++) {
		struct iovec inbox = revision_inbox(revision, rank);

		for (size_t at = 0; at < inbox.iov_len; at += revision->message_bytes) {
			const struct new_row *row =
				(const void *)((const char *)inbox.iov_base + at);

			table_write_row(revision->table, row->shard_row, row->cells);
		}
	}
	return 0;
}

static void begin(struct operation *op)
{
	struct replacement *replacement = container_of(op, struct replacement, revision.op);
	int err = revision_check_table(&replacement->revision) ?: check_new_rows(replacement)
			  ?: write_messages(replacement);

	if (err)
		operation_refuse(op, err);
	else
		revision_deliver(&replacement->revision);
}

static void release(struct operation *op)
{
	revision_free(container_of(op, struct revision, op));
}

struct operation *replace_new(struct xg_table *table, const int64_t *ids, const float *values,
			      size_t count)
{
	struct replacement *replacement = operation_new(
		sizeof(*replacement), "the table whose rows to replace", begin, release);

	if (!replacement)
		return NULL;
	replacement->revision.table = table;
	replacement->revision.after_delivery = revision_commit;
	replacement->revision.write = write_rows;
	replacement->ids = ids;
	replacement->values = values;
	replacement->count = count;
	return &replacement->revision.op;
}
