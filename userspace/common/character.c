// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "character.h"

#include <iconv.h>
#include <stdint.h>
#include <stdio.h>

/* Returns the length of the first character, or 0 if it is not UTF-8. */
static int decode(const char *text, size_t size, wchar_t *code)
{
	iconv_t decoder = iconv_open("WCHAR_T", "UTF-8");
	char *from = (char *)text, *to = (char *)code;
	size_t room = sizeof(*code);

	if ((intptr_t)decoder == -1)
		return 0;
	iconv(decoder, &from, &size, &to, &room);
	iconv_close(decoder);
	return (int)(from - text);
}

static const char *invisible_name(wchar_t code)
{
	if (code == 0xa0 || code == 0x202f)
		return "a no-break space";
	if (code == 0xfeff)
		return "a byte-order mark";
	if (code < ' ' || (code >= 0x7f && code < 0xa0))
		return "a control character";
	if (code == 0xad || code == 0x3000 || (code >= 0x2000 && code < 0x2010) ||
	    (code >= 0x2028 && code < 0x202f) || (code >= 0x205f && code < 0x2070))
		return "an invisible character";
	return NULL;
}

struct character character_at(const char *text, size_t size)
{
	struct character shown = {};
	wchar_t code = 0;
	int length = decode(text, size, &code);
	const char *name = invisible_name(code);

	shown.bytes = length;
	shown.visible = length && !name;
	if (!length)
		snprintf(shown.text, sizeof(shown.text), "a byte that is not UTF-8 (0x%02x)",
			 (unsigned char)*text);
	else if (name)
		snprintf(shown.text, sizeof(shown.text), "%s (U+%04X)", name, (unsigned int)code);
	else
		snprintf(shown.text, sizeof(shown.text), "the character '%.*s' (U+%04X)", length,
			 text, (unsigned int)code);
	return shown;
}
