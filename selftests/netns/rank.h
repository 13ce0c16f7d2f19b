/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* For the programs that tests run as ranks. */
#ifndef XG_RANK_H
#define XG_RANK_H

#include <stdio.h>
#include <stdlib.h>

#include "xgather.h"

#define check(condition)                                                                         \
	do {                                                                                     \
		if (!(condition)) {                                                              \
			fprintf(stderr, "line %d: %s (%s)\n", __LINE__, #condition, xg_error()); \
			exit(1);                                                                 \
		}                                                                                \
	} while (0)

static struct xg_job *job;
static int rank, size;

static inline void join(void)
{
	check(!xg_join(NULL, &job));
	rank = xg_rank(job);
	size = xg_world_size(job);
}

#endif
