// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* xg_replace(). New rows go to their owners in an all-to-all. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "revision.h"

struct new_row {
	uint32_t shard_row;
	float cells[];
};

static int check_new_rows(const struct xg_table *table, const int64_t *ids, const float *values,
			  size_t count)
{
	size_t bad;

	if (count && (!ids || !values))
		return error_set(-EINVAL, "ids or values is NULL");
	bad = ids_first_outside(ids, count, table->rows);
	if (bad < count)
		return error_set(-ERANGE,
				 "ids[%zu] is %" PRId64 ", outside a table of %" PRIu64 " rows",
				 bad, ids[bad], table->rows);
	return 0;
}

int xg_replace(struct xg_job *job, struct xg_table *table, const int64_t *ids, const float *values,
	       size_t count)
{
	size_t row_bytes = table ? table->dim * sizeof(*values) : 0,
	       bytes = sizeof(struct new_row) + row_bytes;
	struct revision revision;
	int err;

	revision_begin(&revision, job, table, "the table whose rows to replace");
	if (revision.table)
		revision.terms.refusal = check_new_rows(revision.table, ids, values, count);
	if (!revision.terms.refusal && revision_address(&revision, ids, count, bytes))
		for (size_t i = 0; i < count; i++)
			memcpy(((struct new_row *)revision_message(&revision, i, bytes))->cells,
			       (const char *)values + i * row_bytes, row_bytes);
	err = revision_deliver(&revision, NULL, bytes);
	if (err || !revision.table)
		return revision_end(&revision, err);
	revision_open_table(&revision);
	for (int rank = 0; rank < xg_world_size(job); rank++) {
		for (size_t at = 0; at < revision.receive[rank].iov_len; at += bytes) {
			const struct new_row *row =
				(const void *)((const char *)revision.receive[rank].iov_base + at);

			table_write_row(table, row->shard_row, row->cells);
		}
	}
	return revision_end(&revision, 0);
}
