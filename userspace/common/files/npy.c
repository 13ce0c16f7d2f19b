// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "npy.h"

#include <ctype.h>
#include <endian.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "formats.h"
#include "npz.h"

#define MAGIC_SIZE 6
#define MAX_DICTIONARY 65535
#define TYPE_SIZE 32
#define NATIVE_ORDER (BYTE_ORDER == LITTLE_ENDIAN ? '<' : '>')
#define FOREIGN_ORDER (BYTE_ORDER == LITTLE_ENDIAN ? '>' : '<')

/* The header is a Python dictionary. Each take function consumes a piece of it, if it is there. */
static bool take(const char **at, const char *token)
{
	*at += strspn(*at, " \t\r\n");
	if (strncmp(*at, token, strlen(token)))
		return false;
	*at += strlen(token);
	return true;
}

static bool take_string(const char **at, char text[TYPE_SIZE])
{
	const char *end;

	if (!take(at, "'") && !take(at, "\""))
		return false;
	end = strchr(*at, (*at)[-1]);
	if (!end || end - *at >= TYPE_SIZE)
		return false;
	snprintf(text, TYPE_SIZE, "%.*s", (int)(end - *at), *at);
	*at = end + 1;
	return true;
}

static bool take_shape(const char **at, struct array_file *npy)
{
	bool more = true;

	npy->dims = 0;
	npy->count = 1;
	if (!take(at, "("))
		return false;
	while (!take(at, ")")) {
		char *end;

		if (!more || !isdigit((unsigned char)**at))
			return false;
		if (!array_add_dimension(npy, strtoull(*at, &end, 10)))
			return false;
		*at = end;
		take(at, "L"); /* Python 2 */
		more = take(at, ",");
	}
	return true;
}

enum {
	HAS_TYPE = 1,
	HAS_ORDER = 2,
	HAS_SHAPE = 4,
	HAS_ALL = 7
};

/* Returns which entry it took, or 0. */
static int take_entry(const char **at, struct array_file *npy, char type[TYPE_SIZE])
{
	char key[TYPE_SIZE];

	if (!take_string(at, key) || !take(at, ":"))
		return 0;
	if (!strcmp(key, "descr")) {
		if (take(at, "["))
			snprintf(type, TYPE_SIZE, "structured");
		else if (take_string(at, type))
			return HAS_TYPE;
	} else if (!strcmp(key, "fortran_order")) {
		npy->column_major = take(at, "True");
		if (npy->column_major || take(at, "False"))
			return HAS_ORDER;
	} else if (!strcmp(key, "shape") && take_shape(at, npy)) {
		return HAS_SHAPE;
	}
	return 0;
}

static bool take_dictionary(const char *at, struct array_file *npy, char type[TYPE_SIZE])
{
	bool more = true;
	int seen = 0;

	if (!take(&at, "{"))
		return false;
	while (!take(&at, "}")) {
		int entry = more ? take_entry(&at, npy, type) : 0;

		if (!entry)
			return false;
		seen |= entry;
		more = take(&at, ",");
	}
	return seen == HAS_ALL;
}

/* Returns the kind and size that numpy.dtype() gives to a name or a letter, as in "f4". */
static const char *plain_spelling(const char *type)
{
	static const char *const spellings[][6] = {
		{ "f2", "e", "float16", "half" },
		{ "f4", "f", "float32", "single" },
		{ "f8", "d", "float64", "double", "float" },
		{ "i1", "b", "int8", "byte" },
		{ "i2", "h", "int16", "short" },
		{ "i4", "i", "int32", "intc" },
		{ "i8", "q", "int64", "l", "int", "longlong" },
		{ "u1", "B", "uint8", "ubyte" },
		{ "u2", "H", "uint16", "ushort" },
		{ "u4", "I", "uint32", "uintc" },
		{ "u8", "Q", "uint64", "L", "uint", "ulonglong" },
		{ "b2", "bfloat16" },
	};

	for (size_t i = 0; i < sizeof(spellings) / sizeof(*spellings); i++)
		for (size_t j = 0; j < 6 && spellings[i][j]; j++)
			if (!strcmp(type, spellings[i][j]))
				return spellings[i][0];
	return NULL;
}

static int parse_type(struct array_file *npy, const char *type)
{
	const char *bare = type + (strspn(type, "<>|=") > 0), *plain = plain_spelling(bare);

	if (*bare == 'O' || !strcmp(bare, "object"))
		return refuse_pickle(npy->path, npy->member ? FORMAT_ZIP : FORMAT_NPY);
	if (!strcmp(bare, "V2"))
		return error_set(
			-EINVAL,
			"%s: dtype '%s' is raw bytes, which is how NumPy saves bfloat16; save it as .safetensors, or after .astype('float32')",
			npy->path, type);
	if (!plain)
		return error_set(-EINVAL,
				 "%s: dtype '%s' is not float16, float32, float64 or an integer",
				 npy->path, type);
	npy->swapped = type[0] == FOREIGN_ORDER;
	npy->kind = plain[0];
	npy->item_size = plain[1] - '0';
	return 0;
}

static int parse_dictionary(struct array_file *npy, const char *text)
{
	char type[TYPE_SIZE] = "";
	bool whole = take_dictionary(text, npy, type);
	int err = *type ? parse_type(npy, type) : 0;

	if (!err && (!whole || !*type))
		return error_set(-EINVAL, "%s: malformed .npy header", npy->path);
	return err;
}

/* Checks the magic and version, and finds the dictionary, which ends at data_offset. */
static int read_preamble(struct array_file *npy, uint64_t file_size, size_t *start)
{
	uint8_t bytes[MAGIC_SIZE + 6] = {};
	size_t size = MIN(file_size, sizeof(bytes));
	uint32_t length = 0;
	int err;

	err = array_read_bytes(npy, bytes, size, 0);
	if (err)
		return err;
	if (format_of(bytes, size) != FORMAT_NPY)
		return error_set(-EINVAL, "%s: malformed .npy header", npy->path);
	if (size == sizeof(bytes) && (bytes[6] < 1 || bytes[6] > 3))
		return error_set(-EINVAL, "%s: .npy version %u.%u; versions 1 to 3 are supported",
				 npy->path, bytes[6], bytes[7]);
	*start = bytes[6] == 1 ? 10 : 12;
	memcpy(&length, bytes + 8, *start - 8);
	npy->data_offset = *start + le32toh(length);
	if (npy->data_offset > file_size)
		return error_set(-EINVAL, "%s: truncated inside its .npy header", npy->path);
	if (le32toh(length) > MAX_DICTIONARY)
		return error_set(-EINVAL, "%s: .npy header longer than %d bytes", npy->path,
				 MAX_DICTIONARY);
	return 0;
}

int npy_read_header(struct array_file *npy, uint64_t file_size)
{
	char text[MAX_DICTIONARY + 1];
	uint64_t present;
	size_t start;
	int err;

	err = read_preamble(npy, file_size, &start)
		      ?: array_read_bytes(npy, text, npy->data_offset - start, start);
	if (err)
		return err;
	text[npy->data_offset - start] = '\0';
	err = parse_dictionary(npy, text);
	if (err)
		return err;
	present = (file_size - npy->data_offset) / npy->item_size;
	if (present < npy->count)
		return error_set(-EINVAL,
				 "%s: truncated: it has %" PRIu64 " of its %" PRIu64 " values",
				 npy->path, present, npy->count);
	if (npy->member && npy->column_major)
		npz_expect_seeks(npy->member);
	return 0;
}

void npy_format_header(char header[NPY_HEADER_SIZE], const char *type, uint64_t rows,
		       uint64_t columns)
{
	char second[24] = "";
	int length = 10;

	if (columns)
		snprintf(second, sizeof(second), " %" PRIu64, columns);
	memcpy(header, NPY_MAGIC "\1", MAGIC_SIZE + 2);
	header[8] = NPY_HEADER_SIZE - length;
	header[9] = 0;
	length +=
		snprintf(header + length, NPY_HEADER_SIZE - length,
			 "{'descr': '%c%.2s', 'fortran_order': False, 'shape': (%" PRIu64 ",%s), }",
			 NATIVE_ORDER, type, rows, second);
	memset(header + length, ' ', NPY_HEADER_SIZE - length);
	header[NPY_HEADER_SIZE - 1] = '\n';
}
