/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Reliable messages between ranks, on which meetings and the all-to-all are built.
 *
 * A sender offers a message, and sends its first few chunks, the opening, at once. After that it
 * only answers. The receiver asks for the other chunks as its window allows, and asks again for
 * any that are lost. So a sender has no timer, and many senders can't overrun one receiver.
 *
 * A message is named by its two ranks, a round and a step. The round is that of the latest meeting
 * that the rank has entered. A rank receives all of a round's messages before it enters the next
 * meeting, so once that meeting is over, nobody needs the round's offers any more.
 */
#ifndef XG_MAILBOX_H
#define XG_MAILBOX_H

#include <sys/queue.h>

#include "lib/net/tracker.h"

#define ANY_LENGTH SIZE_MAX
#define MOST_MESSAGE_BYTES (1ULL << 40) /* since chunks have 32-bit numbers */

enum message_step {
	STEP_TO_PARENT, /* these two are a meeting's */
	STEP_TO_CHILD,
	STEP_EXCHANGE,
	/* These two belong to no round. The number of their publication takes its place. */
	STEP_PUBLICATION,
	STEP_PUBLISHED,
};

/* A message that this rank waits for. */
struct receive {
	int peer;
	uint8_t step;
	uint32_t publication;
	/* With ANY_LENGTH, the mailbox sets both, and the caller frees the data. */
	void *data;
	size_t bytes;
	bool on_offer;		   /* already, and with no opening, so it is fetched at once */
	_Atomic uint32_t *pending; /* counts down when the message is complete */

	/* The rest is the mailbox's. */
	bool active;
	bool begun; /* some chunk has arrived or been asked for */
	bool length_known;
	uint32_t chunk_count;
	uint32_t next_chunk; /* the first that has been neither sent unasked nor asked for */
	struct grant_queue queue;
	TAILQ_ENTRY(receive) link;
	LIST_ENTRY(receive) peer_link;
};

struct mailbox *mailbox_new(struct channel *channel);
void mailbox_free(struct mailbox *mailbox);

uint64_t mailbox_round(const struct mailbox *mailbox);
void mailbox_enter_round(struct mailbox *mailbox);
/* For a channel other than the first, which alone holds the meetings. */
void mailbox_follow(struct mailbox *mailbox, const struct mailbox *first);
/* Drops the offers of earlier rounds. Call it when the round's meeting is over. */
void mailbox_forget_earlier_rounds(struct mailbox *mailbox);

/* The chunks that each of so many peers may be sent unasked. */
uint32_t mailbox_opening(const struct mailbox *mailbox, uint32_t peers);
/* The bytes of that in an all-to-all that has met no congestion. All ranks get the same. */
size_t mailbox_nominal_opening(const struct job_config *config);

enum offer_kind {
	OFFER_COPY,
	OFFER_BORROWED, /* the data stays in use until mailbox_return_borrowed() */
};

struct letter {
	uint8_t step;
	uint32_t publication;
	const void *data;
	size_t bytes;
	enum offer_kind kind;
};

/* Ends the job if there is no memory. A publication's letter replaces that of the one before. */
void mailbox_offer(struct mailbox *mailbox, int peer, struct letter letter, uint32_t opening);
/* Sends the first chunk of an offer of this round again. */
void mailbox_remind(struct mailbox *mailbox, int peer, uint8_t step);
void mailbox_return_borrowed(struct mailbox *mailbox);

/* Adds 1 to *receive->pending. The receive is in use until that is taken off again. */
void mailbox_expect(struct mailbox *mailbox, struct receive *receive);
void mailbox_cancel(struct mailbox *mailbox, struct receive *receive);
bool mailbox_is_expecting(const struct mailbox *mailbox);

/* Asks a peer which round it has reached, which mailbox_has_entered() then tells. */
void mailbox_ping(struct mailbox *mailbox, int peer);
bool mailbox_has_entered(const struct mailbox *mailbox, int peer);
void mailbox_list_awaited(const struct mailbox *mailbox, struct rank_set *ranks);

/* Takes a FETCH, CHUNK, PING or PONG. Returns false if it is malformed. */
bool mailbox_receive(struct mailbox *mailbox, const struct incoming *frame);
uint64_t mailbox_tick(struct mailbox *mailbox);

#endif
