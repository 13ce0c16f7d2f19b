/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A command's part in a job: joining it, agreeing on failures, reporting each once, and leaving. */
#ifndef XG_MEMBER_H
#define XG_MEMBER_H

#include "common/command/ticker.h"
#include "common/files/io.h"
#include "xgather.h"

/* How a step ended, which decides who reports it and how the rank leaves. */
enum outcome {
	DONE,
	REFUSED, /* every rank knows the cause */
	FAILED,	 /* perhaps only this rank knows it */
};

struct member {
	const char *command;
	/*
	 * Even a rank with bad options joins, so that the job reports them once and ends at once.
	 */
	bool bad_usage;
	struct xg_job *job;
	unsigned int rank;
	unsigned int ranks;
	struct ticker ticker;
};

/* Reports its own failure, after which there is no job to leave. */
enum outcome member_join(struct member *self, const struct xg_job_opts *opts);

/* The outcome of a library call. `refusal` is the error that this call gives all ranks at once. */
enum outcome member_outcome(int err, int refusal);

/* Collective: after a step that each rank took alone, finds out whether any rank failed. */
enum outcome member_agree(struct member *self, bool failed);

enum outcome member_barrier(struct member *self);

/*
 * Refuses unless every rank describes its work as rank 0 does. Otherwise the output would have
 * holes.
 */
enum outcome member_compare_plans(struct member *self, const char *plan);

/* Clean up and print results first, since a launcher may kill every rank once one exits. */
void member_leave(struct member *self, enum outcome outcome);

/* The exit status. Dies instead if a signal has come. */
int member_status(const struct member *self, enum outcome outcome);

#endif
