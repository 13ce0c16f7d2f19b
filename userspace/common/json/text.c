// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "text.h"

#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#define LAST_CODE_POINT 0x10ffff
#define ESCAPE_BYTES 4

static void copy_characters(char *to, const char *text, const char *end)
{
	while (text < end) {
		wchar_t character = 0;
		ssize_t bytes = mbrtowc(&character, text, end - text, &(mbstate_t){});

		if (bytes > 0 && character <= LAST_CODE_POINT) {
			to = mempcpy(to, text, bytes);
			text += bytes;
		} else {
			to += sprintf(to, "\\x%02x", (unsigned char)*text++);
		}
	}
}

char *text_as_utf8(const char *text)
{
	static __thread locale_t utf8;
	size_t length = strlen(text);
	char *copy = calloc(length + 1, ESCAPE_BYTES);
	locale_t before;

	utf8 = utf8 ?: newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
	before = uselocale(utf8);
	if (copy)
		copy_characters(copy, text, text + length);
	uselocale(before);
	return copy;
}
