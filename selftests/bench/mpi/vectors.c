// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "vectors.h"

#include <string.h>

#define BLOCK 64 /* floats that are summed in registers */
#define LANES 8
#define LINE_FLOATS 16
#define PREFETCH_AHEAD 12
#define INLINE static inline __attribute__((always_inline))

typedef float lanes __attribute__((vector_size(LANES * sizeof(float))));

struct pass {
	const struct terms *terms;
	float *vectors;
	size_t stride;
	bool adds;
	float scale; /* 0 to pool */
};

INLINE void prefetch_ahead(const struct terms *terms, size_t i, size_t first, size_t width)
{
	if (i + PREFETCH_AHEAD < terms->ends[terms->vectors - 1])
		for (size_t j = 0; j < width; j += LINE_FLOATS)
			__builtin_prefetch(terms->at[i + PREFETCH_AHEAD] + first + j);
}

/* These two move a block's part of LANES floats, or all of a narrower block. */
INLINE lanes load(const float *block, size_t part, size_t width)
{
	lanes value = {};

	if (width == LANES / 2)
		return (lanes){ block[0], block[1], block[2], block[3] };
	if (width == 1)
		return (lanes){ block[0] };
	memcpy(&value, block + part * LANES, sizeof(value));
	return value;
}

INLINE void store(float *block, size_t part, size_t width, lanes value)
{
	for (size_t j = 0; width < LANES && j < width; j++)
		block[j] = value[j];
	if (width >= LANES)
		memcpy(block + part * LANES, &value, sizeof(value));
}

INLINE void pool_block(const struct pass *pass, size_t first, size_t width)
{
	const struct terms terms = *pass->terms;
	const size_t parts = (width + LANES - 1) / LANES;
	float *vector = pass->vectors + first;

	for (size_t v = 0, i = 0; v < terms.vectors; v++, vector += pass->stride) {
		lanes sum[BLOCK / LANES];

		for (size_t part = 0; part < parts; part++)
			sum[part] = pass->adds ? load(vector, part, width) : (lanes){};
		for (; i < terms.ends[v]; i++) {
			prefetch_ahead(&terms, i, first, width);
			for (size_t part = 0; part < parts; part++)
				sum[part] += load(terms.at[i] + first, part, width);
		}
		for (size_t part = 0; part < parts; part++)
			store(vector, part, width, sum[part]);
	}
}

INLINE void spread_block(const struct pass *pass, size_t first, size_t width)
{
	const struct terms terms = *pass->terms;
	const size_t parts = (width + LANES - 1) / LANES;
	const float *vector = pass->vectors + first;

	for (size_t v = 0, i = 0; v < terms.vectors; v++, vector += pass->stride) {
		lanes step[BLOCK / LANES];

		for (size_t part = 0; part < parts; part++)
			step[part] = pass->scale * load(vector, part, width);
		for (; i < terms.ends[v]; i++) {
			float *term = terms.at[i] + first;

			prefetch_ahead(&terms, i, first, width);
			for (size_t part = 0; part < parts; part++)
				store(term, part, width, load(term, part, width) + step[part]);
		}
	}
}

/* Does as many blocks of a constant width as are left, and returns the first column after them. */
INLINE size_t do_blocks(const struct pass *pass, size_t first, size_t width)
{
	for (; first + width <= pass->terms->width; first += width)
		if (pass->scale)
			spread_block(pass, first, width);
		else
			pool_block(pass, first, width);
	return first;
}

static void do_pass(const struct pass *pass)
{
	size_t first = do_blocks(pass, 0, BLOCK);

	first = do_blocks(pass, first, BLOCK / 2);
	first = do_blocks(pass, first, BLOCK / 4);
	first = do_blocks(pass, first, LANES);
	first = do_blocks(pass, first, LANES / 2);
	do_blocks(pass, first, 1);
}

void pool(const struct terms *terms, float *vectors, size_t stride, bool adds)
{
	do_pass(&(struct pass){ terms, vectors, stride, adds, 0 });
}

void spread(const struct terms *terms, const float *vectors, size_t stride, float scale)
{
	do_pass(&(struct pass){ terms, (float *)vectors, stride, true, scale });
}
