// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "safetensors.h"

#include <endian.h>
#include <inttypes.h>
#include <json-c/json.h>
#include <stdlib.h>
#include <string.h>

#define MAX_HEADER 100000000 /* the format's own limit */

static int malformed(const struct array_file *array)
{
	return error_set(-EINVAL, "%s: malformed .safetensors header", array->path);
}

static struct json_object *field(struct json_object *tensor, const char *key, enum json_type type)
{
	struct json_object *value = json_object_object_get(tensor, key);

	return json_object_is_type(value, type) ? value : NULL;
}

/* Is negative for anything but a natural number. */
static int64_t number_at(struct json_object *list, size_t index)
{
	struct json_object *value = json_object_array_get_idx(list, index);

	return json_object_is_type(value, json_type_int) ? json_object_get_int64(value) : -1;
}

static int parse_type(struct array_file *array, const char *name)
{
	static const char *const types[][2] = {
		{ "F16", "f2" }, { "BF16", "b2" }, { "F32", "f4" }, { "F64", "f8" },
		{ "I8", "i1" },	 { "I16", "i2" },  { "I32", "i4" }, { "I64", "i8" },
		{ "U8", "u1" },	 { "U16", "u2" },  { "U32", "u4" }, { "U64", "u8" },
	};

	for (size_t i = 0; i < sizeof(types) / sizeof(*types); i++) {
		if (strcmp(name, types[i][0]) != 0)
			continue;
		array->kind = types[i][1][0];
		array->item_size = types[i][1][1] - '0';
		array->swapped = BYTE_ORDER != LITTLE_ENDIAN;
		return 0;
	}
	return error_set(-EINVAL, "%s: dtype '%.20s' is not F16, BF16, F32, F64 or an integer",
			 array->path, name);
}

/* data_offset is where the tensors start, and room is how many bytes follow. */
static int parse_tensor(struct array_file *array, struct json_object *tensor, uint64_t room)
{
	struct json_object *type = field(tensor, "dtype", json_type_string);
	struct json_object *shape = field(tensor, "shape", json_type_array);
	struct json_object *span = field(tensor, "data_offsets", json_type_array);
	int64_t start, end;
	uint64_t bytes;
	int err;

	if (!type || !shape || !span)
		return malformed(array);
	err = parse_type(array, json_object_get_string(type));
	if (err)
		return err;
	for (size_t i = 0; i < json_object_array_length(shape); i++)
		if (!array_add_dimension(array, number_at(shape, i)))
			return malformed(array);
	start = number_at(span, 0);
	end = number_at(span, 1);
	if (start < 0 || end < start ||
	    __builtin_mul_overflow(array->count, array->item_size, &bytes) ||
	    bytes != (uint64_t)(end - start))
		return malformed(array);
	if ((uint64_t)end > room)
		return error_set(-EINVAL, "%s: truncated: it lacks %" PRIu64 " bytes or more",
				 array->path, end - room);
	array->data_offset += start;
	return 0;
}

static int parse_header(struct array_file *array, struct json_object *header, const char *wanted,
			uint64_t room)
{
	struct array_choice choice = { .wanted = wanted };
	struct json_object *chosen = NULL;
	struct json_object_iter entry;

	if (!json_object_is_type(header, json_type_object))
		return malformed(array);
	json_object_object_foreachC(header, entry) if (strcmp(entry.key, "__metadata__") != 0 &&
						       array_choice_offer(&choice, entry.key))
		chosen = entry.val;
	return array_choice_check(&choice, array->path) ?: parse_tensor(array, chosen, room);
}

int safetensors_read_header(struct array_file *array, const char *name, uint64_t file_size)
{
	struct json_object *header;
	uint64_t length;
	char *text;
	int err;

	err = array_read_bytes(array, &length, sizeof(length), 0);
	if (err)
		return err;
	length = le64toh(length);
	if (length > MAX_HEADER)
		return malformed(array);
	array->data_offset = sizeof(length) + length;
	if (array->data_offset > file_size)
		return error_set(-EINVAL, "%s: truncated inside its .safetensors header",
				 array->path);
	text = calloc(1, length + 1);
	if (!text)
		return error_no_memory();
	err = array_read_bytes(array, text, length, sizeof(length));
	header = json_tokener_parse(text);
	free(text);
	err = err ?: parse_header(array, header, name, file_size - array->data_offset);
	json_object_put(header);
	return err;
}
