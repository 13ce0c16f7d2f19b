/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The peer's arithmetic. Vector v has the terms from ends[v - 1] up to ends[v]. */
#ifndef XG_BENCH_VECTORS_H
#define XG_BENCH_VECTORS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct terms {
	float **at;
	uint32_t *ends;
	size_t vectors;
	size_t width; /* floats */
};

/* Sets each vector to the sum of its terms, or adds them to it. Vectors are stride floats apart. */
void pool(const struct terms *terms, float *vectors, size_t stride, bool adds);

/* The reverse: adds scale times each vector to each of its terms. */
void spread(const struct terms *terms, const float *vectors, size_t stride, float scale);

#endif
