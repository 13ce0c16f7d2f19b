/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Each rank opens a table's file by itself, and another job may replace the file meanwhile. These
 * calls make sure that all ranks read the same contents.
 */
#ifndef XG_SNAPSHOT_H
#define XG_SNAPSHOT_H

#include "common/files/array.h"
#include "xgather.h"

#define SNAPSHOT_ATTEMPTS 100

/*
 * Collective. If the ranks have opened the same contents, it sets *version for snapshot_check().
 * If not, all get -EAGAIN where opening the file again may help, and otherwise -EIO.
 */
int snapshot_take(struct xg_job *job, const struct array_file *file, uint64_t *version);

/* Call this after reading. It fails if a program has written to the open file meanwhile. */
int snapshot_check(const struct array_file *file, uint64_t version);

#endif
