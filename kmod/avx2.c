// SPDX-License-Identifier: GPL-2.0-only
#define SIMD_ADDER xg_add_avx2
#define SIMD_TARGET "avx2"
#define SIMD_BYTES 32

#include "simd.h"
