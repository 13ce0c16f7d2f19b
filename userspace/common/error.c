// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static __thread char text[ERROR_SIZE];

const char *xg_error(void)
{
	return text;
}

void error_describe(const char *format, ...)
{
	char line[ERROR_SIZE] = "";
	int saved = errno;
	va_list args;

	va_start(args, format);
	vsnprintf(line, sizeof(line), format, args);
	va_end(args);
	/* Messages quote paths and file contents, and must stay one harmless line. */
	for (char *c = line; *c; c++)
		if ((unsigned char)*c < ' ' || *c == '\177')
			*c = '?';
	memcpy(text, line, sizeof(text));
	errno = saved;
}

void error_append_reason(int code)
{
	error_describe("%s: %s", text, strerror(-code));
}
