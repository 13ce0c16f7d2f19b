/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What a rank tells its parent or its children in a meeting, and how reports are merged. */
#ifndef XG_REPORT_H
#define XG_REPORT_H

#include "meeting.h"

/* A graver finding replaces a lighter one. Of two equal ones, that of the lower rank is kept. */
enum finding {
	FOUND_AGREEMENT,
	FOUND_OTHER_DETAIL,
	FOUND_ERROR,
	FOUND_OTHER_CALL,
};

/* What this rank knows so far of itself and the ranks below it. */
struct tally {
	struct meeting *meeting;
	enum finding finding;
	int rank; /* that the finding is about */
};

void tally_start(struct tally *tally, struct meeting *meeting, int rank);
/* The same on all ranks whose agendas are. */
uint64_t agenda_hash(const struct agenda *agenda);

/* Returns a report for the caller to free, or NULL. Only one for the parent holds the agenda. */
void *tally_write(const struct tally *tally, bool for_parent, size_t *bytes);
/* These end the job if the report is malformed, or if only one of the two ranks is leaving. */
void tally_add_child(struct tally *tally, struct channel *channel, const struct receive *message);
void tally_take_verdict(struct tally *tally, struct channel *channel,
			const struct receive *message);

#endif
