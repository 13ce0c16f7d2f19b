// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Creating a table: the ranks agree on its shape, then on the scales of its columns. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/options.h"
#include "lib/collective/collective.h"
#include "lib/lookup/requester.h"

struct shape {
	uint64_t rows;
	uint32_t dim;
	uint32_t precision;
};

uint64_t xg_shard_rows(const struct xg_job *job, uint64_t rows)
{
	return shard_rows(rows, xg_rank(job), xg_world_size(job));
}

static int check_options(const struct xg_job *job, const struct xg_table_opts *opts)
{
	uint64_t segments = (opts->dim + SEGMENT_LANES - 1ULL) / SEGMENT_LANES;

	if (!opts->dim || opts->dim > XG_MAX_DIM)
		return error_set(-EINVAL, "a table's dim must be from 1 to %d, not %u", XG_MAX_DIM,
				 opts->dim);
	if (opts->rows > (1ULL << 32) / segments)
		return error_set(-EINVAL,
				 "a table of dim %u may have %" PRIu64 " rows, not %" PRIu64,
				 opts->dim, (UINT64_C(1) << 32) / segments, opts->rows);
	if ((unsigned int)opts->precision > XG_PRECISION_IEEE)
		return error_set(-EINVAL, "there is no precision %d", opts->precision);
	if (!opts->shard && xg_shard_rows(job, opts->rows))
		return error_set(-EINVAL, "rank %d has rows of the table, but its shard is NULL",
				 xg_rank(job));
	if (job->engine->table_count == XG_MAX_TABLES)
		return error_set(-EINVAL, "a job may have %d tables", XG_MAX_TABLES);
	return 0;
}

static int compare_shapes(int rank, const struct shape *own, const struct shape *first)
{
	if (own->rows != first->rows || own->dim != first->dim)
		return error_set(-EINVAL,
				 "ranks disagree on a table's shape: %" PRIu64
				 " x %u on rank 0, but %" PRIu64 " x %u on rank %d",
				 first->rows, first->dim, own->rows, own->dim, rank);
	if (own->precision != first->precision)
		return error_set(-EINVAL, "ranks 0 and %d disagree on a table's precision", rank);
	return 0;
}

/* Every rank gets the same verdict. `refused` says that this rank's error is set already. */
static int agree_on_shape(struct xg_job *job, const struct xg_table_opts *opts, bool refused)
{
	struct shape own = { opts->rows, opts->dim, opts->precision }, first;
	struct life_data data = { .bytes = sizeof(own) };
	int err;

	memcpy(data.text, &own, sizeof(own));
	err = job_collect(job, CALL_SHAPE, &data);
	if (err)
		return err;
	memcpy(&first, data.text, sizeof(first));
	refused = refused || compare_shapes(xg_rank(job), &own, &first);
	err = xg_agree(job, refused ? xg_error() : NULL);
	return err == -ECANCELED ? -EINVAL : err;
}

int xg_table_create(struct xg_job *job, const struct xg_table_opts *opts, struct xg_table **created)
{
	const struct terms terms = { .subject = "creating a table" };
	struct xg_table *table = NULL;
	struct xg_table_opts options;
	int err = OPTIONS_COPY(&options, opts, shard) ?: check_options(job, &options);

	*created = NULL;
	if (!err) {
		table = table_new(&options, xg_shard_rows(job, options.rows),
				  job->engine->table_count, job->engine->nonce);
		err = table ? 0 : error_set(-ENOMEM, "rank %d is out of memory", xg_rank(job));
	}
	err = agree_on_shape(job, &options, err) ?: err;
	if (err || !table) {
		table_free(table);
		return err;
	}
	if (!table->index)
		requester_warm(job->engine->requester);
	table_measure(table);
	table->held = true;
	job_enter(job);
	engine_add_table(job->engine, table);
	job_exit(job);
	err = collective_publish(job, &terms, table);
	if (!err)
		*created = table;
	return err;
}
