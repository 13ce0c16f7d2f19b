/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* One rank's state in a distributed sort, and the steps that sort.c takes. */
#ifndef XG_SORT_SORT_H
#define XG_SORT_SORT_H

#include <sys/uio.h>

#include "block.h"
#include "xgather_sort.h"

/* What each rank tells the others before any key moves. */
struct survey {
	struct extremes keys; /* as offsets from their type's minimum */
	uint32_t count;
	uint32_t max_copies; /* an upper bound on the copies of any one key */
	uint32_t value_bytes;
	uint8_t key_type;
	uint8_t key_bits;
	uint8_t refused;
	uint8_t ties : 1;
	uint8_t has_simd : 1;
};

/*
 * A splitter is the position in the sorted output at which a rank's share starts. Histograms narrow
 * it down, until each rank knows where it falls in its own records.
 */
struct splitter {
	struct span span; /* the range that holds the key at the splitter */
	uint64_t wanted;  /* all ranks' keys in the span that precede it */
	uint32_t first;	  /* this rank's records in the span */
	uint32_t end;
	uint64_t size; /* keys in the span, of all ranks */
};

/* The sizes of what goes to one peer, or comes from it. */
struct transfer {
	uint64_t blocks;
	uint64_t body_bytes;
	uint64_t records;
};

/* The part of a received transfer that is still to be decoded. */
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
	const struct simd_sort *simd; /* NULL unless every rank's CPU has AVX-512 */
	struct records records;	      /* the caller's */
	bool converted;		      /* from floats */

	uint32_t *tally;	/* of this rank's keys by their low bits, or NULL */
	struct survey *surveys; /* by rank */
	uint64_t total;		/* of all ranks' keys */
	uint64_t extent;	/* the maximum key less the minimum */
	struct span span;

	struct arena arena;
	struct sorter sorter;
	uint32_t *counts; /* this rank's part of a histogram */
	uint64_t *totals; /* its sum over the ranks */

	struct records spare;
	struct records bucketed;    /* the records in buckets: records or spare */
	struct digit digit;	    /* of the buckets */
	uint32_t *starts;	    /* of the buckets, in bucketed */
	struct splitter *splitters; /* by rank, and then the end */
	uint32_t *copies;	    /* by rank and splitter: keys that equal the splitter */

	struct block *blocks_out;
	struct block *blocks_in;
	struct transfer *transfers_out; /* by rank, as is the rest */
	struct transfer *transfers_in;
	struct iovec *send;
	struct iovec *receive;
	struct inbox *inboxes;
	char *run_keys; /* decoded, for each run of a merge */
};

/* Checks all ranks' options and keys. Converts floats, and sets the fields up to span. */
int survey_take(struct sort *sort, const struct xg_sort_opts *opts);

/* Collective: if any rank passes an error, all return code, with that rank's text. */
int survey_agree(struct sort *sort, int err, int code);

/* Sums the counts of all ranks into totals, in the switches. No total may exceed max. */
int histogram_sum(struct sort *sort, size_t cells, uint64_t max);

/* Finds the extremes and max_copies. If the range is small, it counts the keys in the same pass. */
void histogram_survey(struct sort *sort, struct survey *own, uint64_t base);

/* If the range of the keys is small, the ranks sort by exchanging only their counts. */
bool histogram_suffices(const struct sort *sort);
void histogram_reserve(struct sort *sort);
int histogram_sort(struct sort *sort);

/*
 * Puts the records in buckets, which the SIMD sort also leaves sorted. Afterwards the records for
 * rank r start at splitters[r].first.
 */
void split_reserve(struct sort *sort);
int split_records(struct sort *sort);

/* Sends each rank its part, and sorts what arrives into the caller's arrays. */
void exchange_reserve(struct sort *sort);
int exchange_records(struct sort *sort);

#endif
