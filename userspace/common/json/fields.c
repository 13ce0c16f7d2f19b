// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "fields.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "text.h"

struct json_object *put(struct json_object *object, const char *key, struct json_object *child)
{
	json_object_object_add(object, key, child);
	return child;
}

void put_text(struct json_object *object, const char *key, const char *text)
{
	char *valid = text ? text_as_utf8(text) : NULL;

	put(object, key, valid ? json_object_new_string(valid) : NULL);
	free(valid);
}

void put_number(struct json_object *object, const char *key, uint64_t number)
{
	put(object, key, json_object_new_uint64(number));
}

void put_ratio(struct json_object *object, const char *key, double dividend, double divisor)
{
	char text[32];

	if (divisor == 0) {
		put(object, key, NULL);
		return;
	}
	snprintf(text, sizeof(text), "%.3f", dividend / divisor);
	put(object, key, json_object_new_double_s(dividend / divisor, text));
}

struct json_object *add_row(struct json_object *rows, const char *key, const char *text)
{
	struct json_object *row = json_object_new_object();

	json_object_array_add(rows, row);
	put_text(row, key, text);
	return row;
}

const char *get_text(struct json_object *object, const char *key)
{
	return json_object_get_string(json_object_object_get(object, key)) ?: "";
}

uint64_t get_number(struct json_object *object, const char *key)
{
	return json_object_get_uint64(json_object_object_get(object, key));
}

struct json_object *get_row(struct json_object *object, const char *key, size_t index)
{
	struct json_object *rows = json_object_object_get(object, key);

	return json_object_is_type(rows, json_type_array) ? json_object_array_get_idx(rows, index)
							  : NULL;
}

struct json_object *find_row(struct json_object *object, const char *key, const char *field,
			     const char *text)
{
	char *valid = text_as_utf8(text);
	struct json_object *row = NULL;

	for (size_t i = 0; valid && (row = get_row(object, key, i)); i++)
		if (!strcmp(get_text(row, field), valid))
			break;
	free(valid);
	return row;
}
