/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A publication replaces some rows while the job goes on serving. Its publisher sends every rank
 * the ids, and their owners the values. Each rank applies it at one instant, and then says so.
 *
 * Publications are numbered, and lookups carry the number of the latest that their rank had
 * applied. So an owner can tell when it and the asker differ on a row, and no bag gets a mixture.
 */
#ifndef XG_PUBLICATION_H
#define XG_PUBLICATION_H

#include "lib/collective/operation.h"
#include "lib/lookup/switched.h"

/* The values follow the ids: the receiver's own columns, of the rows that it owns. */
struct publication {
	uint64_t key; /* of the table */
	uint32_t table;
	uint32_t count;
	uint32_t ids[];
};

/* One rank's part in the publications of others. Zeros are a valid start. */
struct subscriber {
	struct receive receive;
	_Atomic uint32_t pending;
	bool receiving; /* from when a publication is noticed until it has been applied */
	bool owes_receipt;
};

/* publish.c: xg_publish(). It is NULL if there is no memory. */
struct operation *publish_new(struct xg_table *table, const int64_t *ids, const float *values,
			      size_t count);

/* subscriber.c. Call this for every frame of the first channel's mailbox, before that takes it. */
void subscriber_notice(struct subscriber *subscriber, struct channel *channel,
		       struct mailbox *mailbox, const struct catalog *catalog,
		       const struct incoming *frame);

static inline bool subscriber_has_publication(const struct subscriber *subscriber)
{
	return subscriber->receiving && !subscriber->pending;
}

/* These need the locks of all channels. The first returns a negative errno, with the text set. */
int publication_apply(struct catalog *catalog, struct switched *switched, int publisher,
		      struct iovec message);
void subscriber_apply(struct subscriber *subscriber, struct catalog *catalog,
		      struct switched *switched);
void subscriber_send_receipt(struct subscriber *subscriber, struct mailbox *mailbox);
void subscriber_destroy(struct subscriber *subscriber, struct mailbox *mailbox);

#endif
