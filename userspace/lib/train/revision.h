/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A revision is a collective change to a table. Each rank closes the table to its own lookups,
 * sends messages to the owners of some rows, and writes its shard as a new version.
 */
#ifndef XG_REVISION_H
#define XG_REVISION_H

#include "lib/collective/operation.h"

struct revision {
	struct operation op;
	struct xg_table *table;
	/* A message starts with its row's place in the shard, as 32 bits. 0 for no messages. */
	size_t message_bytes;
	struct xg_table *scratch; /* to be served from the first meeting on, or NULL */
	bool scratch_served;
	step_fn *after_delivery;
	/* Changes the shard. An error, with the thread's text set, ends the job. */
	int (*write)(struct revision *revision);

	struct iovec *send; /* by rank */
	char *messages;
	uint32_t *places; /* of the messages, in the order of their ids */
};

/* These return a negative errno, with the thread's text set, for the caller to refuse with. */
int revision_check_table(struct revision *revision);
/* Makes room for one message to the owner of each id, and fills in its first field. */
int revision_address(struct revision *revision, const int64_t *ids, size_t count);

static inline void *revision_message(const struct revision *revision, size_t index)
{
	return revision->messages + revision->places[index] * revision->message_bytes;
}

static inline struct iovec revision_inbox(const struct revision *revision, int rank)
{
	return exchange_received(&revision->op.exchange, revision->op.config->rank, rank);
}

/* Waits for this rank's lookups in the table, meets, and delivers the messages. */
void revision_deliver(struct revision *revision);
/* A step that retires the table's version, calls write(), and publishes the result. */
void revision_commit(struct operation *op);
void revision_free(struct revision *revision);

/* The operations behind the public calls. Each is NULL if there is no memory. */
struct operation *update_new(struct xg_table *table, const struct xg_bags *lookups, size_t count,
			     const struct xg_optimiser *optimiser);
struct operation *replace_new(struct xg_table *table, const int64_t *ids, const float *values,
			      size_t count);
/* Has fill() overwrite the whole of this rank's shard. */
struct operation *overwrite_new(struct xg_table *table, int (*fill)(void *context), void *context);

#endif
