// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "numeral.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define DIGITS "0123456789"
#define MAX_EXPONENT 999 /* more changes no answer */

static bool has_sign(const char *text)
{
	return *text == '-' || *text == '+';
}

static bool parse_exponent(const char *text, long *exponent)
{
	const char *digits;

	*exponent = 0;
	if (*text != 'e' && *text != 'E')
		return !*text;
	digits = text + 1 + has_sign(text + 1);
	*exponent = strtol(text + 1, NULL, 10);
	*exponent = MAX(MIN(*exponent, MAX_EXPONENT), -MAX_EXPONENT);
	return *digits && !digits[strspn(digits, DIGITS)];
}

static bool append_digit(int64_t *value, int digit)
{
	return !__builtin_mul_overflow(*value, 10, value) &&
	       !__builtin_add_overflow(*value, digit, value);
}

enum numeral numeral_parse(const char *word, int64_t *value)
{
	const char *at = word + has_sign(word), *point = at + strspn(at, DIGITS);
	const char *end = *point == '.' ? point + 1 + strspn(point + 1, DIGITS) : point;
	int sign = *word == '-' ? -1 : 1, nonzero = 0;
	long places; /* that are still to come before the point */

	*value = 0;
	if (point == at || !parse_exponent(end, &places))
		return NUMERAL_INVALID;
	for (places += point - at; at < end; at++) {
		if (at == point)
			continue;
		nonzero += *at != '0';
		if (places-- <= 0 && *at != '0')
			return NUMERAL_INVALID;
		if (places >= 0 && !append_digit(value, sign * (*at - '0')))
			return NUMERAL_HUGE;
	}
	/* R writes 100000 as 1e+05, and that is exact. */
	if (places > 0 && nonzero > 1)
		return NUMERAL_ROUNDED;
	for (; places > 0; places--)
		if (!append_digit(value, 0))
			return NUMERAL_HUGE;
	return NUMERAL_WHOLE;
}
