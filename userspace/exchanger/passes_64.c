// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <stdint.h>

typedef uint64_t word;
#define FRACTION_BITS 52
#define TIES false
#define PASSES passes_64

#include "passes_template.h"
