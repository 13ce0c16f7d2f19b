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

/* With a usual width as a constant, the compiler unrolls the loops over lanes. */
#define WITH_WIDTH(width, function, ...)               \
	((width) == 4	  ? function(4, __VA_ARGS__)   \
	 : (width) == 8	  ? function(8, __VA_ARGS__)   \
	 : (width) == 16  ? function(16, __VA_ARGS__)  \
	 : (width) == 32  ? function(32, __VA_ARGS__)  \
	 : (width) == 64  ? function(64, __VA_ARGS__)  \
	 : (width) == 128 ? function(128, __VA_ARGS__) \
			  : function(width, __VA_ARGS__))

#endif
