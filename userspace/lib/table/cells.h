/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Rows as they are stored: converting them to and from floats. */
#ifndef XG_CELLS_H
#define XG_CELLS_H

#include <fenv.h>
#include <string.h>

#include "xg_vector.h"
#include "xgather.h"

static inline femode_t float_mode_enter(void)
{
	femode_t callers;

	fegetmode(&callers);
	fesetmode(FE_DFL_MODE);
	return callers;
}

static inline void float_mode_leave(const femode_t *callers)
{
	fesetmode(callers);
}

/*
 * Until the end of the scope, arithmetic rounds to nearest and keeps denormals, whatever the
 * application has set for its thread. All arithmetic on cells needs it.
 */
#define DEFAULT_FLOAT_MODE                                                         \
	femode_t callers_mode __attribute__((cleanup(float_mode_leave), unused)) = \
		float_mode_enter()

/* What follows the cells of an XG_STORAGE_INT8 row. */
struct quantisation {
	float scale;
	float bias;
};

XG_INLINE size_t cells_row_bytes(enum xg_storage storage, uint32_t columns)
{
	if (storage == XG_STORAGE_INT8)
		return columns + sizeof(struct quantisation);
	return columns * (storage == XG_STORAGE_FLOAT32 ? sizeof(float) : sizeof(uint16_t));
}

XG_INLINE float float_of(uint32_t bits)
{
	float value;

	memcpy(&value, &bits, sizeof(value));
	return value;
}

XG_INLINE uint32_t bits_of(float value)
{
	uint32_t bits;

	memcpy(&bits, &value, sizeof(bits));
	return bits;
}

XG_INLINE bool is_finite(float value)
{
	return (bits_of(value) & XG_FLOAT_INFINITY) != XG_FLOAT_INFINITY;
}

XG_INLINE float from_bfloat16(uint16_t bits)
{
	return float_of((uint32_t)bits << 16);
}

/* Rounds to nearest even. A NaN keeps a bit of its fraction, so that it stays one. */
XG_INLINE uint16_t to_bfloat16(float value)
{
	uint32_t bits = bits_of(value);

	return (value != value ? bits | XG_FLOAT_NAN : bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

/* Written without a conversion instruction, since GCC 12 doesn't vectorise that. */
XG_INLINE float from_float16(uint16_t bits)
{
	uint32_t magnitude = bits & 0x7fff, rebiased = (magnitude << 13) + ((127 - 15) << 23);
	uint32_t denormal = bits_of((float)(int32_t)magnitude * 0x1p-24F);
	uint32_t wide = magnitude >= 0x7c00 ? rebiased | XG_FLOAT_INFINITY : rebiased;

	return float_of((magnitude < 0x400 ? denormal : wide) | (uint32_t)(bits & 0x8000) << 16);
}

/* Reads `count` cells, from cell `first` on, of a row that has `columns`. */
XG_INLINE void cells_read(float *restrict to, const void *restrict row, enum xg_storage storage,
			  uint32_t columns, uint32_t first, uint32_t count)
{
	struct quantisation how;

	switch (storage) {
	case XG_STORAGE_FLOAT32:
		memcpy(to, (const char *)row + first * sizeof(*to), count * sizeof(*to));
		break;
	case XG_STORAGE_FLOAT16:
		for (size_t j = 0; j < count; j++)
			to[j] = from_float16(((const uint16_t *)row + first)[j]);
		break;
	case XG_STORAGE_BFLOAT16:
		for (size_t j = 0; j < count; j++)
			to[j] = from_bfloat16(((const uint16_t *)row + first)[j]);
		break;
	default:
		memcpy(&how, (const char *)row + columns, sizeof(how));
		for (size_t j = 0; j < count; j++)
			to[j] = (float)(((const uint8_t *)row + first)[j] * (double)how.scale +
					how.bias);
	}
}

/* Writes a whole row, rounding each cell to the nearest that the storage has. */
void cells_write(void *row, enum xg_storage storage, const float *from, uint32_t columns);

#endif
