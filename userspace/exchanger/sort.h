/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* One rank's state in a distributed sort, and the steps that sort.c takes. */
#ifndef XG_SORT_SORT_H
#define XG_SORT_SORT_H

#include <sys/uio.h>

#include "block.h"
#include "team.h"
#include "xgather_sort.h"

/* What each rank tells the others before any key moves. */
struct survey {
	struct extremes keys; /* as offsets from their type's minimum */
	uint32_t count;
	uint32_t max_copies; /* an upper bound on the copies of any one key */
	uint32_t value_bytes;
	uint32_t cores_name; /* from team_cores() */
	uint8_t key_type;
	uint8_t key_bits;
	uint8_t refused;
	uint8_t ties;
};

/* Records that are neighbours in the output. All ranks have the same list of buckets. */
struct bucket {
	struct span span;
	uint64_t position; /* in the whole output */
	uint64_t size;	   /* on all ranks */
	uint32_t first;	   /* this rank's records, in the spare array */
	uint32_t count;
};

struct outgoing {
	const struct bucket *bucket;
	uint8_t *body;
	bool frees_records;
};

struct sort {
	struct xg_job *job;
	struct xg_sort_opts opts;
	unsigned int rank;
	unsigned int ranks;
	uint64_t link_rate;
	const struct passes *passes;
	struct records records; /* the caller's */
	bool converted;		/* from floats */
	unsigned int threads;

	uint32_t *tally;	/* of this rank's keys by their low bits, or NULL */
	struct survey *surveys; /* by rank */
	uint64_t *borders;	/* where each rank's share starts in the output, and then the end */
	uint64_t total;		/* of all ranks' keys */
	uint64_t largest_share;
	struct span span;

	struct arena arena;
	struct sorter sorters[MAX_THREADS];
	uint32_t *counts; /* this rank's part of a histogram */
	uint64_t *totals; /* its sum over the ranks */
	bool summed;	  /* a histogram has been summed, so every rank has its memory */

	struct records spare;
	size_t aim;	     /* small buckets are joined up to this size */
	size_t border_limit; /* the largest bucket that may lie across a border */
	struct bucket *buckets;
	size_t bucket_count;
	struct bucket *old_buckets; /* while the list is rewritten */
	size_t *first_cells;	    /* of each bucket that is being divided, in counts */
	uint32_t *copies;	    /* by rank, of some keys */

	unsigned int waves;
	uint32_t *counts_out; /* by bucket */
	uint32_t *counts_in;  /* by rank, and then by this rank's bucket */
	struct iovec *send;   /* by rank, as is the next */
	struct iovec *receive;
	uint8_t *outboxes[2]; /* waves take them in turn */
	uint8_t *inboxes[2];
	struct outgoing *outgoing; /* the blocks of a wave */
	const uint8_t **incoming;  /* by a wave's bucket, and then by rank */
};

static inline size_t record_bytes(const struct sort *sort)
{
	return sort->passes->key_bytes + sort->opts.value_bytes;
}

static inline struct records caller_at(const struct sort *sort, size_t index)
{
	return records_at(sort->sorters, sort->records, index);
}

static inline struct records spare_at(const struct sort *sort, size_t index)
{
	return records_at(sort->sorters, sort->spare, index);
}

/* Checks all ranks' options and keys. Converts floats, and sets the fields up to span. */
int survey_take(struct sort *sort, const struct xg_sort_opts *opts);

/* Undoes the conversion of floats. */
void survey_restore(struct sort *sort);

/* Collective: if any rank passes an error, all return code, with that rank's text. */
int survey_agree(struct sort *sort, int err, int code);

/* Sums the counts of all ranks into totals, in the switches. No total may exceed max. */
int histogram_sum(struct sort *sort, size_t cells, uint64_t max);

/*
 * Returns the extremes of some of the caller's keys, as offsets from base. If their range is small,
 * it counts them in the same pass, into a new array at *tally.
 */
struct extremes histogram_survey(const struct sort *sort, const char *keys, size_t count,
				 uint64_t base, uint32_t **tally);
/* Adds up the threads' tallies into sort->tally if it can, frees them, and sets max_copies. */
void histogram_keep_tallies(struct sort *sort, struct survey *own, uint64_t base,
			    uint32_t **tallies);

/* If the range of the keys is small, the ranks sort by exchanging only their counts. */
bool histogram_suffices(const struct sort *sort);
void histogram_reserve(struct sort *sort);
int histogram_sort(struct sort *sort);

/*
 * A counting pass from the caller's arrays to the same range of the spare ones, with as many
 * threads as there are sorters. Sets the count of each value of the digit.
 */
void partition(const struct sort *sort, const struct sorter *sorters, unsigned int threads,
	       size_t first, size_t count, struct digit digit, uint32_t *counts);

/* Moves the records to the spare array, in buckets that fit in the cache. */
void buckets_reserve(struct sort *sort);
int buckets_fill(struct sort *sort);
/* The most buckets that so many records in a row of the output can be in. */
size_t buckets_bound(const struct sort *sort, uint64_t records, unsigned int borders);

/* Sends each rank its buckets, and sorts what arrives into the caller's arrays. */
void exchange_reserve(struct sort *sort);
int exchange_records(struct sort *sort);

#endif
