/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* One .npy file in a zip archive, as numpy.savez and numpy.savez_compressed write them. */
#ifndef XG_NPZ_H
#define XG_NPZ_H

#include "array.h"

/* Sets array->member, also after a failure, and turns the file's size into the member's. */
int npz_open(struct array_file *array, const char *name, uint64_t *size);

/* member may be NULL. */
void npz_close(struct npz_member *member);

/* A stored member is read at any offset. A compressed one must be inflated up to there. */
int npz_read(struct npz_member *member, void *data, size_t size, uint64_t offset);

/* Makes the next read unpack a compressed member into a scratch file. */
void npz_expect_seeks(struct npz_member *member);

#endif
