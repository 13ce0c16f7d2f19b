// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "progress.h"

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

void progress_start(struct progress *progress, bool wanted)
{
	*progress = (struct progress){ .enabled = wanted && isatty(STDERR_FILENO) };
}

void progress_show(struct progress *progress, const char *what, uint64_t done, uint64_t total)
{
	if (!progress->enabled || seconds_now() < progress->due)
		return;
	progress->due = seconds_now() + INTERVAL_SECONDS;
	progress->shown = true;
	if (total)
		fprintf(stderr, ERASE_LINE "%s: %.0f%%", what, 100.0 * done / total);
	else
		fprintf(stderr, ERASE_LINE "%s: %" PRIu64, what, done);
}

void progress_clear(struct progress *progress)
{
	if (progress->shown)
		fputs(ERASE_LINE, stderr);
	progress->shown = false;
}
