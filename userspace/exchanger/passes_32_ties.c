// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <stdint.h>

typedef uint32_t word;
#define FRACTION_BITS 23
#define TIES true
#define PASSES passes_32_ties

#include "passes_template.h"
