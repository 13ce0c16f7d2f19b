/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The real clock. Code that a simulation drives uses its channel's time instead. */
#ifndef XG_CLOCK_H
#define XG_CLOCK_H

#include <time.h>

#include "units.h"

uint64_t clock_now(void);

static inline struct timespec timespec_of(uint64_t time)
{
	return (struct timespec){ (time_t)(time / SECOND), (long)(time % SECOND) };
}

#endif
