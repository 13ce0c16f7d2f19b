/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The steps that collective calls are made of. On an error they set the thread's text. */
#ifndef XG_COLLECTIVE_H
#define XG_COLLECTIVE_H

#include "lib/api/job.h"

/* What the ranks must have in common for a call to go ahead. */
struct terms {
	const char *subject;  /* completes "ranks disagree on" */
	uint64_t fingerprint; /* from terms_add() */
	uint64_t balance;     /* sums to zero over the ranks */
	int refusal;	      /* this rank's own error, with the thread's text set */
};

static inline void terms_add(struct terms *terms, uint64_t value)
{
	terms->fingerprint = xg_mix(terms->fingerprint + value + 1);
}

/*
 * A barrier at which the ranks compare their terms, and agree on the scales of a held table, if
 * there is one. All get -EINVAL if the terms differ. Follow it with collective_resume().
 */
int collective_meet(struct xg_job *job, const struct terms *terms, struct xg_table *table);

/*
 * A meeting that also fills a buffer of up to collective_room() bytes, of which each rank has a
 * part of its own.
 */
int collective_share(struct xg_job *job, const struct terms *terms, char *buffer, size_t bytes,
		     size_t own_first, size_t own_bytes);
size_t collective_room(const struct xg_job *job);
/* Serves the requests that have waited for the table, which may be NULL, or for an exchange. */
void collective_resume(struct xg_job *job, struct xg_table *table);

/* The two, for a call with no exchange. */
int collective_publish(struct xg_job *job, const struct terms *terms, struct xg_table *table);

/*
 * Makes a held table for the length of one call, with a version of its own. `which` tells apart
 * those of one call. Returns NULL when out of memory.
 */
struct xg_table *scratch_table_open(struct xg_job *job, const struct xg_table_opts *opts,
				    uint64_t shard_rows, int which);
/* Only after a barrier, or a failure. */
void scratch_table_close(struct xg_job *job, struct xg_table *table);

/*
 * alltoall.c. Meets, and then fetches what the others offer, as exchange_start() describes. The
 * buffers stay on offer until alltoall_close(), which must follow a barrier or a failure.
 */
int alltoall_run(struct xg_job *job, const struct terms *terms, struct xg_table *table,
		 const struct iovec *send, struct iovec *receive, bool lengths_known);
void alltoall_close(struct xg_job *job);

#endif
