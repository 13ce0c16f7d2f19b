/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Compiles a loop over lanes for each vector unit, to be chosen when the program loads. */
#ifndef XG_VECTORISED_H
#define XG_VECTORISED_H

/* ThreadSanitizer is not yet running when the choice would be made. */
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
#define VECTORISED __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
/* For loops that are written for eight lanes, or that are bound by scattered stores. */
#define UP_TO_AVX2 __attribute__((target_clones("arch=x86-64-v3", "default")))
#else
#define VECTORISED
#define UP_TO_AVX2
#endif

#endif
