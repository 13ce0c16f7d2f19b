/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef XG_CORES_H
#define XG_CORES_H

#include <stdint.h>

/* How many cores this thread may run on. Ranks that share them all get the same name. */
unsigned int cores_allowed(uint32_t *name);

#endif
