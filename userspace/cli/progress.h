/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A line of progress on standard error, if that is a terminal. */
#ifndef XG_PROGRESS_H
#define XG_PROGRESS_H

#include <stdbool.h>
#include <stdint.h>

struct progress {
	bool enabled;
	bool shown;
	double due;
};

double seconds_now(void);

void progress_start(struct progress *progress, bool wanted);

/* Cheap enough for every batch. A total of 0 is an unknown one. */
void progress_show(struct progress *progress, const char *what, uint64_t done, uint64_t total);

void progress_clear(struct progress *progress);

#endif
