/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Three ways to add vectors of either format, with the same results but for the bits of a NaN.
 * They need nothing of the kernel, so tests and benchmarks compile them for user space too.
 */
#ifndef XG_KMOD_ADDERS_H
#define XG_KMOD_ADDERS_H

#include "xg_vector.h"

void xg_add_integer(struct xg_vector *sum, const struct xg_vector *const *terms, __u32 count);

/* On x86-64 only. The caller holds the FPU. */
void xg_add_avx2(struct xg_vector *sum, const struct xg_vector *const *terms, __u32 count);
void xg_add_avx512(struct xg_vector *sum, const struct xg_vector *const *terms, __u32 count);

#endif
