/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The side of a rank that asks for rows.
 *
 * A request's bags become tasks, one for each segment of each bag. A task's remote rows go into
 * slots, and slots that leave together form a burst. All are drawn from fixed pools.
 */
#ifndef XG_REQUESTER_H
#define XG_REQUESTER_H

#include "lib/net/ranks.h"
#include "lib/net/window.h"
#include "request.h"

#define PROBE_BIT (1U << 23) /* of a sequence number */

struct task {
	TAILQ_ENTRY(task) link;
	struct xg_request *request;
	struct segment segment;
	const int64_t *ids;
	size_t id_count;
	size_t next_id;
	uint32_t open_slots;
	uint8_t request_flags;
	double divisor;
	float *out;
	uint64_t *scaled_lanes;
	struct pooled pooled;
};

struct slot {
	TAILQ_ENTRY(slot) link;
	struct task *task;
	struct burst *burst; /* NULL unless it is in flight */
	uint64_t proof_due;
	uint16_t generation;
	uint8_t flags;	  /* of its requests */
	uint8_t attempts; /* that have failed */
	uint8_t total;	  /* rows that this generation asked for */
	uint8_t count;	  /* rows still wanted */
	uint8_t weight;	  /* in the window */
	uint8_t nack_count;
	bool has_partial;
	uint32_t arrived;
	uint32_t rows[XG_SLOT_ROWS];
	uint32_t nacks[XG_SLOT_ROWS]; /* addresses */
	struct pooled partial;	      /* vectors whose proofs can't be checked yet */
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
	uint32_t bytes;	     /* of items */
	uint32_t slot_start; /* where those of the slot in hand begin */
	uint64_t slot_serial;
	uint32_t last_sequence;
	uint64_t probed_at;
	struct stall stall;
	struct outgoing frame;
};

struct requester {
	struct channel *channel;
	TAILQ_HEAD(, xg_request) requests; /* with tasks still to make */
	TAILQ_HEAD(, task) ready_tasks;	   /* with ids still to look at */
	TAILQ_HEAD(, task) free_tasks;
	struct slot_list retries;
	TAILQ_HEAD(, burst) bursts; /* oldest first */
	TAILQ_HEAD(, burst) free_bursts;
	uint64_t slot_busy[XG_SLOTS / 64];
	uint32_t busy_slots;
	uint32_t frame_room; /* bytes, for items */
	uint32_t next_sequence;
	struct window window;
	uint64_t paused_until;

	/* The burst being filled. */
	struct burst *filling;
	struct xg_get filling_get;
	struct xg_section filling_section;
	uint8_t filling_flags;
	uint32_t frames_staged;
	uint64_t slot_serial;

	/* Finding losses. */
	struct probe_timer timer;
	uint32_t probed_bursts; /* in a row */

	struct sent_frame sent[XG_OPEN_REQUESTS];
	struct burst burst_pool[XG_SLOTS];
	struct slot slots[XG_SLOTS];
	struct task tasks[XG_SLOTS];
	struct staged staged[]; /* by owner */
};

static inline uint32_t owner_of(const struct requester *requester, uint32_t row)
{
	return row % (uint32_t)requester->channel->config->size;
}

/* requester.c. It is released with free(). */
struct requester *requester_new(struct channel *channel);
/* The request is in use until it is done or the job has failed. */
void requester_submit(struct requester *requester, struct xg_request *request);
/* Marks the request as done, if it has no task left to make or to finish. */
void requester_settle(struct xg_request *request);
void requester_list_awaited(const struct requester *requester, struct rank_set *ranks);
uint64_t requester_tick(struct requester *requester);

/* task.c. Returns NULL when there is no more to ask for, or after spending the budget of ids. */
struct slot *task_next_slot(struct requester *requester, int64_t *budget);
/* Frees a slot whose rows are all in its task, or queues the rest to be asked for again. */
void slot_conclude(struct requester *requester, struct slot *slot);

/* burst.c */
bool burst_has_room(const struct requester *requester);
void burst_add(struct requester *requester, struct slot *slot);
void burst_send(struct requester *requester);
void burst_remove(struct requester *requester, struct slot *slot);
void burst_send_probe(struct requester *requester, uint32_t owner);

/* collect.c. Returns false for a malformed response. */
bool requester_receive(struct requester *requester, const struct incoming *response);

/* recover.c */
void recover_take_ack(struct requester *requester, const struct xg_record *ack);
enum retry_cause {
	RETRY_LOST,
	RETRY_NACKED,
	RETRY_PROOF_FAILED,
};

void recover_slot(struct requester *requester, struct slot *slot, enum retry_cause cause);
void recover_lost_slots(struct requester *requester);
/* Probes quiet owners, and returns when to look again. */
uint64_t recover_watch(struct requester *requester);

#endif
