// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <stdint.h>

typedef uint64_t word;
#define LANES 8
#define FOR_WORDS(name, suffix) _mm512_##name##64##suffix
#define PASSES passes_64
#define TABLE simd_64

#include "simd_template.h"
