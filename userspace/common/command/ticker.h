/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A line of progress on standard error, if that is a terminal. */
#ifndef XG_TICKER_H
#define XG_TICKER_H

#include <stdbool.h>
#include <stdint.h>

struct ticker {
	bool enabled;
	bool shown;
	double due;
};

double seconds_now(void);

void ticker_start(struct ticker *ticker, bool wanted);

/* Cheap enough for every batch. A total of 0 is an unknown one. */
void ticker_show(struct ticker *ticker, const char *what, uint64_t done, uint64_t total);

void ticker_clear(struct ticker *ticker);

#endif
