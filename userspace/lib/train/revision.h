/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A revision is a collective change to some tables. Each rank closes them to its own lookups, sends
 * parcels to the owners of some rows, and writes its shards as new versions.
 */
#ifndef XG_REVISION_H
#define XG_REVISION_H

#include "lib/collective/operation.h"
#include "parcels.h"

struct revision {
	struct operation op;
	size_t count;
	struct xg_table **tables;
	/* By table, or NULL for none. Scratch tables are served from the first meeting on. */
	struct consignment *consignments;
	struct xg_table **scratch;
	bool scratch_served;

	step_fn *after_delivery;
	/* Changes the shards. An error, with the thread's text set, ends the job. */
	int (*write)(struct revision *revision);
};

static inline struct revision *revision_of(struct operation *op)
{
	return container_of(op, struct revision, op);
}

/* Returns a negative errno, with the thread's text set, for the caller to refuse with. */
int revision_use_table(struct revision *revision, struct xg_table **table);
/* Waits for this rank's lookups in the tables, meets, and delivers the parcels. */
void revision_deliver(struct revision *revision);
/* A step that retires the tables' versions, calls write(), and announces the result. */
void revision_commit(struct operation *op);
void revision_free(struct operation *op);

/* The operations behind the public calls. Each is NULL if there is no memory. */
struct operation *update_new(const struct xg_table_step *steps, size_t count);
struct operation *replace_new(struct xg_table *table, const int64_t *ids, const float *values,
			      size_t count);
/* Between these two, each rank may write all of its shard. An error in that ends the job. */
struct operation *overwrite_begin_new(struct xg_table *table);
struct operation *overwrite_end_new(struct xg_table *table, int error);

#endif
