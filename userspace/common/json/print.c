// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "print.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "common/error.h"

#define MAX_COLUMNS 16

static const char *text_of(struct json_object *value)
{
	return value ? json_object_get_string(value) : "-";
}

/* Prints a row's values, or its keys. Numbers line up on the right. */
static void print_row(struct json_object *row, const int *widths, bool keys)
{
	int column = 0, gap = 0;

	json_object_object_foreach(row, key, value) {
		const char *text = keys ? key : text_of(value);
		int slack = widths[column % MAX_COLUMNS] - (int)strlen(text);
		bool number = json_object_is_type(value, json_type_int) ||
			      json_object_is_type(value, json_type_double);

		printf("%*s%s", gap + (number ? slack : 0), "", text);
		gap = 2 + (number ? 0 : slack);
		column++;
	}
	putchar('\n');
}

static void print_table(struct json_object *rows)
{
	size_t count = json_object_array_length(rows);
	int widths[MAX_COLUMNS] = {};

	for (size_t i = 0; i < count; i++) {
		int column = 0;

		json_object_object_foreach(json_object_array_get_idx(rows, i), key, value) {
			int *width = &widths[column++ % MAX_COLUMNS];

			*width = MAX(*width, (int)MAX(strlen(key), strlen(text_of(value))));
		}
	}
	if (count)
		print_row(json_object_array_get_idx(rows, 0), widths, true);
	for (size_t i = 0; i < count; i++)
		print_row(json_object_array_get_idx(rows, i), widths, false);
}

static void print_fields(struct json_object *object, int indent)
{
	int width = 0;

	json_object_object_foreach(object, name, field) {
		if (!json_object_is_type(field, json_type_array))
			width = MAX(width, (int)strlen(name));
	}
	json_object_object_foreach(object, key, value) {
		if (json_object_is_type(value, json_type_array)) {
			putchar('\n');
			print_table(value);
		} else if (json_object_is_type(value, json_type_object)) {
			printf("%*s%s\n", indent, "", key);
			print_fields(value, indent + 2);
		} else {
			printf("%*s%-*s  %s\n", indent, "", width, key, text_of(value));
		}
	}
}

void print_json(struct json_object *object)
{
	puts(json_object_to_json_string_ext(object, JSON_C_TO_STRING_NOSLASHESCAPE));
	json_object_put(object);
}

int print_answer(struct json_object *answer, bool json)
{
	if (json) {
		print_json(answer);
	} else {
		print_fields(answer, 0);
		json_object_put(answer);
	}
	if (!fflush(stdout) && !ferror(stdout))
		return 0;
	return error_system(error_from_errno(), "standard output");
}
