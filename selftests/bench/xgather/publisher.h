/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A thread that replaces 1,000 rows a second while its rank goes on looking up. */
#ifndef XG_BENCH_PUBLISHER_H
#define XG_BENCH_PUBLISHER_H

#include "job.h"

/* From now on it replaces rows of these bags. The first call starts the thread. */
void publisher_follow(const struct inputs *inputs, struct xg_table *table, const struct bags *bags);
void publisher_stop(void);

#endif
