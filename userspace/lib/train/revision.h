/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A collective change to a table: messages go to the rows' owners, and a new version follows. */
#ifndef XG_REVISION_H
#define XG_REVISION_H

#include "lib/collective/collective.h"

struct revision {
	struct xg_job *job;
	struct xg_table *table; /* NULL if the caller's wasn't one */
	struct terms terms;
	struct iovec *send; /* by rank */
	struct iovec *receive;
	char *messages;
	uint32_t *places;
};

/* Waits for this rank's lookups, and keeps out new ones until revision_end(). */
void revision_begin(struct revision *revision, struct xg_job *job, struct xg_table *table,
		    const char *subject);

/*
 * Makes room for one message to the owner of each id. Returns false, with the terms refused, if it
 * can't. A message starts with its row's place in the shard, as 32 bits, which this fills in.
 */
bool revision_address(struct revision *revision, const int64_t *ids, size_t count,
		      size_t message_bytes);

static inline void *revision_message(const struct revision *revision, size_t index,
				     size_t message_bytes)
{
	return revision->messages + revision->places[index] * message_bytes;
}

/* Collective: delivers the messages. Scratch is a held table to publish on the way, or NULL. */
int revision_deliver(struct revision *revision, struct xg_table *scratch, size_t message_bytes);

/* Retires the table's version, so that its rows may be written. */
void revision_open_table(struct revision *revision);

/* Collective: publishes the new version, unless err is set. Returns the call's result. */
int revision_end(struct revision *revision, int err);

#endif
