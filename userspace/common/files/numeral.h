/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A whole number as programs write it: 2, 2.0 or 2.0e+00. strtod() would hide any rounding. */
#ifndef XG_NUMERAL_H
#define XG_NUMERAL_H

#include <stdint.h>

enum numeral {
	NUMERAL_WHOLE,
	NUMERAL_INVALID, /* or a fraction */
	NUMERAL_HUGE,
	NUMERAL_ROUNDED, /* its digits stop short of the units, as in 1.23457e+06 */
};

enum numeral numeral_parse(const char *word, int64_t *value);

#endif
