/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * An operation is a collective call, written as a state machine. Each step does some local work,
 * orders what it needs from the network, and names the next step. The engine carries out the
 * orders, and whoever drives it runs the next step when they are complete.
 *
 * Steps never block, and run without any lock, so a rank keeps answering its peers however
 * long one takes. A step that changes what the engine serves is "exclusive", and runs with the
 * locks of all channels. A meeting that fails ends the operation on every rank, with the meeting's
 * error.
 */
#ifndef XG_OPERATION_H
#define XG_OPERATION_H

#include "common/bump_arena.h"
#include "exchange.h"
#include "lib/control/meeting.h"
#include "lib/lookup/request.h"

#define MOST_ORDERED_REQUESTS 8

struct operation;
typedef void step_fn(struct operation *op);

struct step {
	step_fn *run; /* NULL once the operation is over */
	bool exclusive;
};

/* What a step has asked for. The engine starts these in this order. */
struct orders {
	bool meet;
	bool offer;
	bool fetch;
	uint32_t request_count;
	struct xg_request *requests[MOST_ORDERED_REQUESTS];
};

struct operation {
	/* The engine sets these. */
	const struct job_config *config;
	struct catalog *catalog;
	struct bump_arena *arena;  /* kept between operations, which spares each its page faults */
	struct switched *switched; /* of the first channel; only for exclusive steps */
	uint64_t nonce;
	uint64_t measured_rate; /* of this rank's link, in bits a second */
	uint64_t round;		/* of the latest meeting, and so the same on all ranks */

	struct step next;
	/* If set, it says when the next step may run. Otherwise all orders must be complete. */
	bool (*ready)(const struct operation *op);
	struct orders orders;
	/* Frees the operation and all that it holds, however far it got. */
	void (*release)(struct operation *op);

	struct agenda agenda;
	struct meeting meeting;
	struct exchange exchange;
	struct xg_request *request; /* the engine has finished with it when the step runs */
	bool striped;		    /* it has given messages to channels other than the first */
	bool changed_catalog;	    /* it has had an exclusive step */
	struct xg_table
		*unconfirmed; /* a new table, which is dropped unless the ranks agree on it */
	int fatal_error;      /* ends the job */
	char fatal_text[ERROR_SIZE];
	bool leaves_tables_closed; /* until the end of the next operation with an exclusive step */

	/* operation_announce() keeps its place here. */
	struct xg_table *const *announced;
	size_t announced_count;
	uint16_t *exponents;
	step_fn *after_announcing;
};

#define container_of(pointer, type, member) ((type *)((char *)(pointer) - offsetof(type, member)))

/*
 * Allocates `size` zeroed bytes that start with a struct operation. The subject of its detail
 * completes "ranks disagree on". Returns NULL, with the thread's text set, if there is no memory.
 */
void *operation_new(size_t size, const char *subject, step_fn *first, step_fn *release);
/* Frees what the struct operation holds, and the allocation that it starts. */
void operation_free(struct operation *op);

/* Adds to the text that must be the same on all ranks. */
__attribute__((format(printf, 2, 3))) void operation_describe(struct operation *op,
							      const char *format, ...);

static inline void operation_then(struct operation *op, step_fn *next)
{
	op->next = (struct step){ next, false };
}

static inline void operation_then_exclusive(struct operation *op, step_fn *next)
{
	op->next = (struct step){ next, true };
}

static inline bool operation_orders_stripes(const struct operation *op)
{
	return (op->orders.offer || op->orders.fetch) && exchange_is_striped(&op->exchange);
}

/* Orders a meeting. The data, if any, is combined with the other ranks'. */
void operation_meet(struct operation *op, void *data, size_t bytes, combine_fn *combine);
/* Orders a meeting at which this rank reports an error, whose text is the thread's. */
void operation_refuse(struct operation *op, int error);
/* Ends an operation that has involved no other rank, with this error and the thread's text. */
void operation_refuse_alone(struct operation *op, int error);
/* For an error after the point at which the other ranks can still turn back. */
void operation_fail_job(struct operation *op, int error);
/* The last step of an operation that only has to wait for its last meeting. */
void operation_done(struct operation *op);

/*
 * Orders the meetings after which every rank may look up some tables that each has just filled. At
 * fixed precision, the ranks first agree on the scales of their columns. NULLs are skipped.
 */
void operation_announce(struct operation *op, struct xg_table *const *tables, size_t count,
			step_fn *next);

/* In an exclusive step: makes new lookups in a table wait, and the next step wait for open ones. */
void operation_close_table(struct operation *op, struct xg_table *table);

/* Orders a request. The operation waits for it and frees it only if it is op->request. */
void operation_look_up(struct operation *op, struct xg_request *request);
/* Frees the request that the operation holds, if any, and returns its result. */
int operation_close_request(struct operation *op);

/*
 * Makes a table whose rows are dealt to all ranks in turn, and of which this rank has shard_rows.
 * Once it is in the catalog, it lasts until the operation's end at most. NULL sets the thread's
 * text.
 */
struct xg_table *operation_new_scratch(const struct operation *op, struct xg_table_opts opts,
				       uint64_t shard_rows, bool switched, size_t number);

/* meet.c: the operations that are only a meeting, at which this rank may report an error. */
struct operation *agreement_new(const char *subject, int error, const char *text);
struct operation *combination_new(void *data, size_t bytes, combine_fn *combine);
struct operation *barrier_new(const char *failure);
struct operation *leave_new(void);

#endif
