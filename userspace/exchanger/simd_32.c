// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <stdint.h>

typedef uint32_t word;
#define LANES 16
#define FOR_WORDS(name, suffix) _mm512_##name##32##suffix
#define PASSES passes_32
#define TABLE simd_32

#include "simd_template.h"
