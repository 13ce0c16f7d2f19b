/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Highway's vqsort, for C. */
#ifndef XG_VQSORT_H
#define XG_VQSORT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Call it first. Highway 1.0's AVX-512 code is several times slower than its AVX2 on some CPUs. */
void vqsort_choose_target(bool may_use_avx512);

void vqsort_32(uint32_t *keys, size_t count);
void vqsort_64(uint64_t *keys, size_t count);

#ifdef __cplusplus
}
#endif

#endif
