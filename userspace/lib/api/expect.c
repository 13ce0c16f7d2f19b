// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Keeps what a thread gave xg_expect() until its next collective call. */
#include <stdio.h>

#include "job.h"
#include "lib/control/launcher.h"

static __thread const struct xg_job *pending_job;
static __thread struct expectation pending;

void xg_expect(struct xg_job *job, const char *description)
{
	pending_job = description ? job : NULL;
	pending.hash = hash_text(0, description);
	snprintf(pending.text, sizeof(pending.text), "%s", description ?: "");
}

bool expectation_pending(const struct xg_job *job)
{
	return pending_job == job;
}

bool expectation_take(const struct xg_job *job, struct expectation *taken)
{
	if (pending_job != job)
		return false;
	*taken = pending;
	pending_job = NULL;
	return true;
}
