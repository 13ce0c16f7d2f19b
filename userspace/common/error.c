// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <stdarg.h>
#include <stdio.h>

#include "error.h"
#include "xgather.h"

static __thread char text[ERROR_SIZE];

const char *xg_error(void)
{
	return text;
}

void error_describe(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
}
