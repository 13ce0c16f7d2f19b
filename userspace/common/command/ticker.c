// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "ticker.h"

#include <inttypes.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#define INTERVAL_SECONDS 0.2
#define ERASE_LINE "\r\033[K"

double seconds_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec + now.tv_nsec / 1e9;
}

void ticker_start(struct ticker *ticker, bool wanted)
{
	*ticker = (struct ticker){ .enabled = wanted && isatty(STDERR_FILENO) };
}

void ticker_show(struct ticker *ticker, const char *what, uint64_t done, uint64_t total)
{
	if (!ticker->enabled || seconds_now() < ticker->due)
		return;
	ticker->due = seconds_now() + INTERVAL_SECONDS;
	ticker->shown = true;
	if (total)
		fprintf(stderr, ERASE_LINE "%s: %.0f%%", what, 100.0 * done / total);
	else
		fprintf(stderr, ERASE_LINE "%s: %" PRIu64, what, done);
}

void ticker_clear(struct ticker *ticker)
{
	if (ticker->shown)
		fputs(ERASE_LINE, stderr);
	ticker->shown = false;
}
