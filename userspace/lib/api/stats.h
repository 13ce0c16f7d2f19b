/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A rank's counts, for whoever launched it. */
#ifndef XG_STATS_H
#define XG_STATS_H

#include "xgather.h"

/* Appends one line of JSON to $XGATHER_STATS_FILE, if that is set. */
void stats_log(int rank, const struct xg_stats *stats);

#endif
