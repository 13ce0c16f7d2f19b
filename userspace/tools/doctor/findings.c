// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "findings.h"

#include <ctype.h>
#include <err.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "common/json/fields.h"

__attribute__((format(printf, 3, 0))) static void
put_formatted(struct json_object *row, const char *key, const char *format, va_list args)
{
	char *text;

	if (vasprintf(&text, format, args) < 0)
		errx(EXIT_FAILURE, "out of memory");
	put_text(row, key, text);
	free(text);
}

void report(struct findings *findings, enum severity severity, const char *check,
	    const char *format, ...)
{
	static const char *const names[] = { "ok", "warn", "fail" };
	struct json_object *row = add_row(findings->rows, "status", names[severity]);
	va_list args;

	findings->failed |= severity == FAILURE;
	put_text(row, "subject", findings->subject);
	put_text(row, "check", check);
	va_start(args, format);
	put_formatted(row, "finding", format, args);
	va_end(args);
	put_text(row, "fix", NULL);
}

void prescribe(struct findings *findings, const char *format, ...)
{
	size_t last = json_object_array_length(findings->rows) - 1;
	va_list args;

	va_start(args, format);
	put_formatted(json_object_array_get_idx(findings->rows, last), "fix", format, args);
	va_end(args);
}

void findings_print(const struct findings *findings)
{
	for (size_t i = 0; i < json_object_array_length(findings->rows); i++) {
		struct json_object *row = json_object_array_get_idx(findings->rows, i);

		printf("%-4s  %-15s %s\n", get_text(row, "status"), get_text(row, "subject"),
		       get_text(row, "finding"));
		if (*get_text(row, "fix"))
			printf("%21s $ %s\n", "", get_text(row, "fix"));
	}
}

char *shell_word(const char *text)
{
	char *word = malloc(sizeof("$(printf '\\377')") * strlen(text) + 1), *end = word;

	if (!word)
		errx(EXIT_FAILURE, "out of memory");
	for (; *text; text++) {
		/* Such a byte may not be UTF-8, and then couldn't be copied from the output. */
		if (!isascii(*text)) {
			end += sprintf(end, "$(printf '\\%o')", (unsigned char)*text);
			continue;
		}
		if (!isalnum((unsigned char)*text) && !strchr("_-./", *text))
			*end++ = '\\';
		*end++ = *text;
	}
	*end = '\0';
	return word;
}
