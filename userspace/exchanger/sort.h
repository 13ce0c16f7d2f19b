/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* One rank's state in a distributed sort, and the steps that sort.c takes. */
#ifndef XG_SORT_SORT_H
#define XG_SORT_SORT_H

#include <sys/uio.h>

#include "block.h"
#include "xgather_sort.h"

/* What each rank tells the others before any key moves. */
struct survey {
	struct extremes keys; /* as offsets from the least that their type allows */
	uint32_t count;
	uint32_t most_copies; /* of any one key, at most */
	uint32_t value_bytes;
	uint8_t key_type;
	uint8_t key_bits;
	uint8_t refused;
	uint8_t ties : 1;
	uint8_t has_lanes : 1;
};

/* The search for the place in this rank's records at which another rank's part starts. */
struct cut {
	struct span span; /* holds the key at that place in the whole output */
	uint64_t wanted;  /* keys in the span, of all ranks, that come before the place */
	uint32_t first;	  /* this rank's records in the span */
	uint32_t end;
	uint64_t size; /* keys in the span, of all ranks */
};

/* What goes to a peer or comes from it. */
struct parcel {
	uint64_t blocks;
	uint64_t body_bytes;
	uint64_t records;
};

/* What is left to decode of a parcel. */
struct inbox {
	const struct block *next;
	const struct block *end;
	struct records records;
};

struct sort {
	struct xg_job *job;
	struct xg_sort_opts opts;
	unsigned int rank;
	unsigned int ranks;
	const struct passes *passes;
	const struct lanes *lanes; /* if every rank's CPU has them */
	struct records records;	   /* the caller's */
	bool converted;		   /* from floats */

	uint32_t *tally;	/* of this rank's keys by their low bits, or NULL */
	struct survey *surveys; /* by rank */
	uint64_t total;		/* of all ranks' keys */
	uint64_t extent;	/* from the least key to the greatest */
	struct span span;

	struct arena arena;
	struct sorter sorter;
	uint32_t *counts; /* this rank's part of a histogram */
	uint64_t *totals; /* its sum over the ranks */

	struct records spare;
	struct records parted; /* in buckets: one of the two above */
	struct digit digit;    /* of the buckets */
	uint32_t *starts;      /* of the buckets, in parted */
	struct cut *cuts;      /* by rank, and then the end */
	uint32_t *equals;      /* by rank and cut: keys that equal the one at the cut */

	struct block *blocks_out;
	struct block *blocks_in;
	struct parcel *parcels_out; /* by rank, as is the rest */
	struct parcel *parcels_in;
	struct iovec *send;
	struct iovec *receive;
	struct inbox *inboxes;
	char *run_keys; /* decoded, for each run of a merge */
};

/* Checks all ranks' options and keys. Converts floats, and sets the fields up to span. */
int survey_take(struct sort *sort, const struct xg_sort_opts *opts);

/* Collective: if any rank passes an error, all return code, with that rank's text. */
int survey_agree(struct sort *sort, int err, int code);

/* Sums counts into totals, in the switches. No total is above `most`. */
int histogram_sum(struct sort *sort, size_t cells, uint64_t most);

/* Finds the extremes and most_copies. Keys of a small range are tallied in the same pass. */
void histogram_survey(struct sort *sort, struct survey *own, uint64_t base);

/* Sorts keys of a small range, of which only the counts travel. */
bool histogram_suffices(const struct sort *sort);
void histogram_reserve(struct sort *sort);
int histogram_sort(struct sort *sort);

/* Puts the records in buckets, sorted if there are lanes, and leaves each rank's part starting at
 * cuts[].first. */
void split_reserve(struct sort *sort);
int split_records(struct sort *sort);

/* Sends each rank its part, and sorts what arrives into the caller's arrays. */
void exchange_reserve(struct sort *sort);
int exchange_records(struct sort *sort);

#endif
