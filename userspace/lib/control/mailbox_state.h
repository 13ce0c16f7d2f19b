/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the files of the mailbox share. */
#ifndef XG_MAILBOX_STATE_H
#define XG_MAILBOX_STATE_H

#include <assert.h>

#include "mailbox.h"

struct offer {
	LIST_ENTRY(offer) link;
	LIST_ENTRY(offer) peer_link;
	uint64_t round;
	uint8_t step;
	enum offer_kind kind;
	const char *data;
	size_t bytes;
	char copy[];
};

/* A chunk that came before this rank expected its message. */
struct early_chunk {
	TAILQ_ENTRY(early_chunk) link;
	struct xg_chunk head;
	char data[];
};

struct mailbox_peer {
	LIST_HEAD(, offer) offers;
	LIST_HEAD(, receive) receives;
	TAILQ_HEAD(, early_chunk) early;
	uint32_t early_count;
	uint32_t round; /* the latest that it is known to have entered */
};

struct mailbox {
	struct channel *channel;
	uint32_t chunk_bytes;
	uint64_t round;
	LIST_HEAD(, offer) offers;
	uint32_t early_count;
	TAILQ_HEAD(, early_chunk) spares;
	uint32_t spare_count;

	TAILQ_HEAD(, receive) receives; /* the next to get a turn comes first */
	uint32_t receive_count;
	struct tracker tracker;
	struct mailbox_peer peers[];
};

/* What names a message on the wire, with its step. */
static inline uint64_t mailbox_round_of(const struct mailbox *mailbox, uint8_t step,
					uint32_t publication)
{
	return step >= STEP_PUBLICATION ? publication : mailbox->round;
}

/* An empty message has an empty chunk 0. */
static inline uint32_t chunk_count(const struct mailbox *mailbox, uint64_t total)
{
	assert(mailbox->chunk_bytes);
	return max((total + mailbox->chunk_bytes - 1) / mailbox->chunk_bytes, 1);
}

static inline size_t chunk_length(const struct mailbox *mailbox, uint64_t total, uint64_t index)
{
	return min(total - min(total, index * mailbox->chunk_bytes), mailbox->chunk_bytes);
}

/* mailbox_send.c */
void offers_drop(struct mailbox *mailbox, uint64_t before_round);
void offers_drop_all(struct mailbox *mailbox);
void offers_take_fetch(struct mailbox *mailbox, int peer, const struct xg_fetch *fetch);
void offers_take_ping(struct mailbox *mailbox, int peer, const struct xg_ping *ping);

/* mailbox_receive.c. The first returns false if the chunk contradicts what is known. */
bool receives_take_chunk(struct mailbox *mailbox, struct receive *receive,
			 const struct xg_chunk *chunk, bool marked);
void receives_take_pong(struct mailbox *mailbox, struct receive *receive,
			const struct xg_ping *pong);

#endif
