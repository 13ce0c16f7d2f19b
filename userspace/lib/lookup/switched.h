/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The switched route, on which switches cache rows and add them up.
 *
 * Each segment of each entry takes a slot, and slots that leave together form a burst. A burst is
 * one request frame for each owner, or more if they fill up.
 */
#ifndef XG_SWITCHED_H
#define XG_SWITCHED_H

#include "batch.h"
#include "lib/net/ranks.h"
#include "lib/net/window.h"

#define PROBE_BIT (1U << 23) /* of a sequence number */

struct slot {
	TAILQ_ENTRY(slot) link;
	struct burst *burst; /* NULL unless it is in flight */
	struct batch *batch;
	struct target *target;
	const struct xg_table *table;
	const uint32_t *rows; /* that are still wanted */
	uint32_t *nacked;     /* those of them that must be asked for again */
	void *partial;	      /* the sum of vectors whose proofs can't be checked yet, or NULL */
	uint64_t proof_due;
	uint32_t arrived; /* rows */
	uint16_t segment;
	uint16_t generation;
	uint8_t count; /* of rows */
	uint8_t nack_count;
	uint8_t flags;	  /* of its requests */
	uint8_t attempts; /* that have failed */
};

TAILQ_HEAD(slot_list, slot);

struct burst {
	TAILQ_ENTRY(burst) link;
	struct slot_list slots;
	uint32_t first_sequence;
	uint32_t frames;
	uint32_t unanswered;
	uint64_t answered_at; /* when its last ack came, or NEVER */
	bool probed;
	struct flight flight;
};

/* A request frame, by its sequence number. */
struct sent_frame {
	struct burst *burst; /* NULL once its ack is in */
	uint16_t owner;
};

/* The request frame being filled for one owner. */
struct staged {
	uint32_t bytes;		    /* of its body so far, or 0 */
	struct xg_section *section; /* the last */
	uint32_t slot_items;	    /* at the end of that section, of the slot in hand */
	uint64_t slot_serial;
	uint32_t last_sequence;
	uint64_t probed_at;
	uint8_t body[XG_MAX_BODY + sizeof(struct xg_checksum)];
};

/* The channel's counts at some moment. */
struct weighing {
	uint64_t rows;
	uint64_t bytes_in;
	uint64_t bytes_out;
};

struct switched {
	struct channel *channel;
	struct slot_list retries;
	TAILQ_HEAD(, burst) bursts; /* oldest first */
	TAILQ_HEAD(, burst) free_bursts;
	uint64_t slot_busy[XG_SLOTS / 64];
	uint32_t busy_slots;
	uint32_t most_slots; /* whose vectors fit in the socket's buffer */
	uint32_t next_sequence;
	uint16_t generation;
	struct window window;
	struct weighing weighed; /* when the bytes of a row were last estimated */
	uint64_t paused_until;

	/* The share of batches that take this route falls while a switch says that it is busy. */
	double share;
	double credit;
	bool told_busy; /* since the last batch began */
	struct weighing at_last_batch;
	uint64_t last_batch_time;

	/* The burst being filled. */
	struct burst *filling;
	uint8_t filling_flags;
	uint32_t frames_staged;
	uint64_t slot_serial;

	struct probe_timer timer;
	uint32_t probed_bursts; /* in a row */

	struct sent_frame sent[XG_OPEN_REQUESTS];
	struct burst burst_pool[XG_SLOTS];
	struct slot slots[XG_SLOTS];
	struct staged staged[]; /* by owner */
};

/* switched.c. It is released with free(). */
struct switched *switched_new(struct channel *channel);
uint32_t switched_longest_entry(const struct channel *channel, const struct xg_table *table);
/* Whether the next batch may take this route. */
bool switched_admit_batch(struct switched *switched);
/* Counts the batch's slots as pending. */
void switched_plan(struct batch *batch);

/* These three make up one round of sending. The first returns whether the second is worth calling.
 */
bool switched_begin_sending(struct switched *switched);
/* Sends a few of the batch's slots. Returns false if it has none, or there is no room. */
bool switched_send_turn(struct switched *switched, struct batch *batch);
/* Also probes, and returns when to look again. */
uint64_t switched_end_sending(struct switched *switched);

/* Asks the switches to drop some rows that have been replaced. Nothing depends on their doing so.
 */
void switched_evict(struct switched *switched, const struct xg_table *table, const uint32_t *rows,
		    size_t count);
void switched_list_awaited(const struct switched *switched, struct rank_set *ranks);
void slot_release(struct switched *switched, struct slot *slot);

/* A publication has overtaken the slot, so its whole bag is looked up again. */
static inline void slot_meet_publication(const struct slot *slot)
{
	slot->target->redo = max(slot->target->redo, REDO_POOLED);
	slot->batch->met_publication = true;
}

/* burst.c */
bool burst_has_room(const struct switched *switched);
void burst_add(struct switched *switched, struct slot *slot);
void burst_send(struct switched *switched);
void burst_remove(struct switched *switched, struct slot *slot);
void burst_send_probe(struct switched *switched, uint32_t owner);

/* collect.c. Returns false for a malformed response. */
bool switched_receive(struct switched *switched, const struct incoming *response);

/* recover.c */
enum retry_cause {
	RETRY_LOST,
	RETRY_NACKED,
	RETRY_PROOF_FAILED,
};

void recover_take_ack(struct switched *switched, const struct xg_record *ack);
void recover_slot(struct switched *switched, struct slot *slot, enum retry_cause cause);
void recover_lost_slots(struct switched *switched);
/* Probes quiet owners, and returns when to look again. */
uint64_t recover_watch(struct switched *switched);

#endif
