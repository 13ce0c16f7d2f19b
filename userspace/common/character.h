/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Shows a character that doesn't belong in a text file, and may well be invisible. */
#ifndef XG_CHARACTER_H
#define XG_CHARACTER_H

#include <stdbool.h>
#include <stddef.h>

struct character {
	int bytes;
	bool visible;
	char text[64]; /* as in "the character 'é' (U+00E9)" */
};

/* The first character of some UTF-8. */
struct character character_at(const char *text, size_t size);

#endif
