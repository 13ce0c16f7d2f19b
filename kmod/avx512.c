// SPDX-License-Identifier: GPL-2.0-only
#define SIMD_ADDER xg_add_avx512
#define SIMD_TARGET "avx512f"
#define SIMD_BYTES 64

#include "simd.h"
