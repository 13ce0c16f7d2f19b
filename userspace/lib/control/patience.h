/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What every long wait does for the user, whether in the rendezvous or in a call. */
#ifndef XG_PATIENCE_H
#define XG_PATIENCE_H

#include <stdio.h>

#include "lib/net/ranks.h"
#include "lib/net/units.h"

#define INTERRUPT_INTERVAL (40 * MS) /* between calls of the application's interrupted() */
#define REPORT_WAIT_AFTER (30 * SECOND)

/* The obstacle, which may be empty, ends the sentence. */
static inline void report_long_wait(int rank, const char *call, const char *awaited,
				    const char *obstacle)
{
	fprintf(stderr, "xgather: rank %d has waited %g s in %s for %s%s\n", rank,
		seconds(REPORT_WAIT_AFTER), call, awaited, obstacle);
}

#endif
