// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "member.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/command/interrupt.h"
#include "tools/commands.h"

enum outcome member_join(struct member *self, const struct xg_job_opts *opts)
{
	/* Joining may overwrite the text of the options' error. */
	const char *usage_error = strdupa(xg_error());
	int err = xg_join(opts, &self->job);

	if (self->bad_usage)
		error_describe("%s", usage_error);
	if (err) {
		if (err != -ECONNABORTED)
			fprintf(stderr, "xgather %s: %s\n", self->command, xg_error());
		return FAILED;
	}
	self->rank = xg_rank(self->job);
	self->ranks = xg_world_size(self->job);
	ticker_start(&self->ticker, !self->rank);
	return DONE;
}

enum outcome member_outcome(int err, int refusal)
{
	if (!err)
		return DONE;
	return err == refusal ? REFUSED : FAILED;
}

enum outcome member_agree(struct member *self, bool failed)
{
	if (interrupt_check())
		return FAILED;
	return member_outcome(xg_agree(self->job, failed ? xg_error() : NULL), -ECANCELED);
}

enum outcome member_barrier(struct member *self)
{
	return member_outcome(xg_barrier(self->job), 0);
}

enum outcome member_compare_plans(struct member *self, const char *plan)
{
	/* What rank 0 reports reaches every rank. */
	int err = xg_agree(self->job, self->rank ? NULL : plan);
	bool differs;

	if (err != -ECANCELED)
		return member_outcome(err, 0);
	differs = strcmp(xg_error(), plan);
	error_describe("ranks disagree: rank 0 has %s; rank %u has %s", xg_error(), self->rank,
		       plan);
	return member_agree(self, differs);
}

void member_leave(struct member *self, enum outcome outcome)
{
	if (outcome == FAILED) {
		fprintf(stderr, "xgather %s: rank %u: %s\n", self->command, self->rank, xg_error());
		xg_abort(self->job, xg_error());
		return;
	}
	if (outcome == REFUSED && !self->rank)
		fprintf(stderr, "xgather %s: %s\n", self->command, xg_error());
	fflush(stdout);
	/* The output is complete by now, so losing a peer is only a warning. */
	if (xg_leave(self->job) && outcome == DONE)
		fprintf(stderr, "xgather %s: rank %u: warning: %s\n", self->command, self->rank,
			xg_error());
}

int member_status(const struct member *self, enum outcome outcome)
{
	interrupt_finish();
	if (self->bad_usage)
		return EXIT_USAGE;
	return outcome == DONE ? EXIT_SUCCESS : EXIT_FAILURE;
}
