/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A batch is a share of the bags of a request, from all its tables, that one channel looks up.
 *
 * It goes in passes. The first plans every bag: it sorts the ids into lists, and hands those to the
 * direct route, to the switched route, or to the rank itself. When all have been answered, the
 * bags are finished. Further passes are rare, and redo the bags that the first one failed.
 */
#ifndef XG_BATCH_H
#define XG_BATCH_H

#include "list.h"
#include "request.h"

/* The bags of one lookup that are in a batch, without the empty ones. */
struct part {
	const struct bags *bags;
	enum lane_type type;
	struct target *targets;
	float **outputs; /* by target */
	size_t count;
};

/* A list, with what is needed to pool it. */
struct leg {
	STAILQ_ENTRY(leg) link;
	struct xg_table *table;
	enum lane_type type;
	struct list list;
	bool sole;		 /* no target of it gets another vector for the same columns */
	uint32_t row_group;	 /* on the direct route */
	uint32_t memo;		 /* likewise: its number, or 0 */
	const struct rows *rows; /* if it is pooled here: the shard, or a cache's lines */
	uint32_t first_column;	 /* of those rows */
};

STAILQ_HEAD(leg_list, leg);

/* Gives some of the leg's targets their vectors. */
static inline void leg_deliver(const struct leg *leg, struct target *const *targets, uint32_t count,
			       uint32_t column, uint32_t lanes, const void *vectors)
{
	if (leg->sole)
		sums_store(targets, count, column, lanes, vectors);
	else
		sums_add(targets, count, leg->type, column, lanes, vectors);
}

/* Rows that a pass fetches into a cache. */
struct fills {
	STAILQ_ENTRY(fills) link;
	struct xg_table *table;
	struct target *targets;
	struct cache_tag **tags;
	size_t count;
};

/* What a pass writes a memo from, once it knows that the owners have theirs. */
struct draft {
	STAILQ_ENTRY(draft) link;
	struct xg_table *table;
	uint32_t number;
	uint32_t longest_entry;
	struct sorting sorting;
};

/* How far the careful passes have got; see careful.c. */
struct careful {
	size_t part;
	size_t target;
	size_t id;
	double *sums;	     /* of the target in hand */
	struct target *rows; /* that the present pass fetches, or NULL */
	size_t row_count;
};

struct batch {
	TAILQ_ENTRY(batch) link;
	struct claim *claim;
	struct channel *channel;
	struct catalog *catalog;
	uint8_t number;	 /* differs from that of every other open batch */
	bool may_switch; /* false if the switches are busy, or have failed one of its bags */
	struct bump_arena arena; /* lasts as long as the batch */
	struct part *parts;
	size_t part_count;
	struct careful careful;
	bool met_publication; /* one has made it redo some bag */
	uint32_t passes;

	/* The present pass. */
	struct bump_arena scratch;
	uint32_t publication; /* the latest that this rank had applied when it was planned */
	bool stale;	      /* an owner has since replaced one of its rows */
	struct leg_list direct;
	struct leg_list switched;
	struct leg_list cached;	 /* in lines that are valid */
	struct leg_list local;	 /* in this rank's shards */
	struct leg_list awaited; /* in lines that this pass fills */
	STAILQ_HEAD(, fills) fills;
	STAILQ_HEAD(, draft) drafts;

	/* What the two routes have yet to send, and how much is unanswered, sent or not. */
	STAILQ_HEAD(ask_list, ask) unsent_asks;
	struct entries unsent_entries; /* of the first switched leg, in one segment */
	uint32_t unsent_segment;
	size_t pending;
};

/* batch.c. These return false if there is no memory. The first plans the first pass. */
bool batch_open(struct batch *batch, const struct xg_request *request, size_t index);
/* Ends a pass that has been answered. Sets *more if it has planned another. */
bool batch_conclude_pass(struct batch *batch, bool *more);
/* Does the part of a pass that needs no other rank. No answer may be taken before this. */
void batch_pool_locally(struct batch *batch);
/* Lets go of the cache's lines after a failure to plan. */
void batch_abandon(struct batch *batch);
void batch_begin_pass(struct batch *batch);

/* plan.c */
enum plan_kind {
	PLAN_FREELY,   /* with the cache and the switches, where they pay */
	PLAN_UNCACHED, /* with the switches */
};

/* The targets need not be cleared. */
bool plan_targets(struct batch *batch, struct xg_table *table, enum lane_type type,
		  struct target *const *targets, size_t count, enum plan_kind kind);

/* careful.c. The first sets *more if any bag is left for it. */
bool careful_plan(struct batch *batch, bool *more);
void careful_conclude(struct batch *batch);

#endif
