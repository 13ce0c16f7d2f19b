/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Times are nanoseconds on a monotonic clock. */
#ifndef XG_UNITS_H
#define XG_UNITS_H

#include <stdint.h>

#define US 1000ULL
#define MS (1000 * US)
#define SECOND (1000 * MS)
#define NEVER UINT64_MAX

static inline uint64_t min(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

static inline uint64_t max(uint64_t a, uint64_t b)
{
	return a > b ? a : b;
}

static inline uint64_t clamp(uint64_t value, uint64_t least, uint64_t most)
{
	return min(max(value, least), most);
}

static inline double seconds(uint64_t time)
{
	return (double)time / SECOND;
}

#endif
