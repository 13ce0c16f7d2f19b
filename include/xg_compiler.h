/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Ways to steer clang towards BPF that is fast, and that the verifier accepts. */
#ifndef XG_COMPILER_H
#define XG_COMPILER_H

#include "xg_wire.h"

/* Stops clang from hoisting every load of an unrolled loop onto BPF's small stack. */
#define xg_barrier_compiler() __asm__ volatile("" ::: "memory")

/* Hides what the compiler knows of a value, which it would use for a branch or a copy. */
#define xg_opaque(value) __asm__("" : "+r"(value))

/* Bounds an index. Clang would test a copy of it, from which the verifier learns nothing. */
XG_INLINE __u64 xg_at_most(__u64 value, const __u64 limit)
{
#ifdef __bpf__
	__asm__ volatile("if %0 <= %1 goto +1; %0 = %1" : "+r"(value) : "r"(limit));
	return value;
#else
	return value < limit ? value : limit;
#endif
}

#endif
