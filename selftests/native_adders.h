/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The kernel module's adders in user space. */
#ifndef XG_NATIVE_ADDERS_H
#define XG_NATIVE_ADDERS_H

#include "../kmod/adders.h"

struct native_adder {
	const char *name;
	void (*add)(struct xg_vector *sum, const struct xg_vector *const *terms, __u32 count);
};

/* Those that this CPU can run, the integer one first, up to one with no name. */
static inline const struct native_adder *native_adders(void)
{
	static struct native_adder adders[4] = { { "integer", xg_add_integer } };

#ifdef __x86_64__
	if (__builtin_cpu_supports("avx2"))
		adders[1] = (struct native_adder){ "avx2", xg_add_avx2 };
	if (__builtin_cpu_supports("avx512f"))
		adders[2] = (struct native_adder){ "avx512", xg_add_avx512 };
#endif
	return adders;
}

#endif
