// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <math.h>

#include "cells.h"

/* The least and the greatest cell get the bytes 0 and 255. A NaN or Inf makes the row all NaN. */
static void quantise(uint8_t *row, const float *from, uint32_t columns)
{
	double least = INFINITY, most = -INFINITY;
	struct quantisation how;
	bool finite = true;

	for (uint32_t j = 0; j < columns; j++) {
		finite &= is_finite(from[j]);
		least = fmin(least, from[j]);
		most = fmax(most, from[j]);
	}
	how = finite ? (struct quantisation){ (float)((most - least) / UINT8_MAX), (float)least }
		     : (struct quantisation){ 0, NAN };
	for (uint32_t j = 0; j < columns; j++)
		row[j] = how.scale > 0
				 ? (uint8_t)fmin(rint((from[j] - least) / how.scale), UINT8_MAX)
				 : 0;
	memcpy(row + columns, &how, sizeof(how));
}

void cells_write(void *row, enum xg_storage storage, const float *from, uint32_t columns)
{
	switch (storage) {
	case XG_STORAGE_FLOAT32:
		memcpy(row, from, columns * sizeof(*from));
		break;
	case XG_STORAGE_FLOAT16:
		for (uint32_t j = 0; j < columns; j++)
			((_Float16 *)row)[j] = (_Float16)from[j];
		break;
	case XG_STORAGE_BFLOAT16:
		for (uint32_t j = 0; j < columns; j++)
			((uint16_t *)row)[j] = to_bfloat16(from[j]);
		break;
	default:
		quantise(row, from, columns);
	}
}
