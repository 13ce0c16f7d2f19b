// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <stdint.h>

typedef uint64_t word;
#define FRACTION_BITS 52
#define TIES true
#define PASSES passes_64_ties

#include "passes_template.h"
