/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Structs that start with their size, so that programs and the library may differ in age. */
#ifndef XG_OPTIONS_H
#define XG_OPTIONS_H

#include <stddef.h>

/* Copies a caller's struct, which has at least the fields up to `last`, and zeroes newer fields. */
#define OPTIONS_COPY(to, from, last)          \
	options_copy(to, sizeof(*(to)), from, \
		     offsetof(typeof(*(to)), last) + sizeof(typeof((to)->last)))

int options_copy(void *to, size_t size, const void *from, size_t least_size);

#endif
