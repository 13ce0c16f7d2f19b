// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "clock.h"

uint64_t clock_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * SECOND + now.tv_nsec;
}
