// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "npy.h"

#include <byteswap.h>
#include <ctype.h>
#include <endian.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAGIC "\x93NUMPY"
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

static bool take_shape(const char **at, struct npy *npy)
{
	bool more = true;

	npy->dims = 0;
	npy->count = 1;
	if (!take(at, "("))
		return false;
	while (!take(at, ")")) {
		uint64_t extent;
		char *end;

		if (!more || !isdigit((unsigned char)**at))
			return false;
		extent = strtoull(*at, &end, 10);
		if (extent > INT64_MAX || __builtin_mul_overflow(npy->count, extent, &npy->count))
			return false;
		if (npy->dims < 2)
			npy->shape[npy->dims] = extent;
		npy->dims++;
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
static int take_entry(const char **at, struct npy *npy, char type[TYPE_SIZE])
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

static bool take_dictionary(const char *at, struct npy *npy, char type[TYPE_SIZE])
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

static bool parse_type(struct npy *npy, const char *type)
{
	if (strlen(type) != 3 || !strchr("<>|=", type[0]) || !strchr("fiu", type[1]) ||
	    !strchr(type[1] == 'f' ? "248" : "1248", type[2]))
		return false;
	npy->swapped = type[0] == FOREIGN_ORDER;
	npy->kind = type[1];
	npy->item_size = type[2] - '0';
	return true;
}

static int parse_dictionary(struct npy *npy, const char *text)
{
	char type[TYPE_SIZE] = "";
	bool whole = take_dictionary(text, npy, type);

	if (*type && !parse_type(npy, type))
		return error_set(-EINVAL,
				 "%s: dtype '%s' is not float16, float32, float64 or an integer",
				 npy->path, type);
	if (!whole || !*type)
		return error_set(-EINVAL, "%s: malformed .npy header", npy->path);
	return 0;
}

/* Checks the magic and version, and finds the dictionary, which ends at data_offset. */
static int read_preamble(struct npy *npy, uint64_t file_size, size_t *start)
{
	uint8_t bytes[MAGIC_SIZE + 6] = {};
	size_t size = MIN(file_size, sizeof(bytes));
	uint32_t length = 0;
	int err;

	err = read_at(npy->fd, npy->path, bytes, size, 0);
	if (err)
		return err;
	if (!size)
		return error_set(-EINVAL, "%s: empty, not a .npy file", npy->path);
	if (memcmp(bytes, MAGIC, MIN(size, MAGIC_SIZE))) {
		const char *format = known_format(bytes, size);

		return error_set(-EINVAL, "%s: not a .npy file%s%s; write it with numpy.save",
				 npy->path, format ? " but " : "", format ?: "");
	}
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

static int read_header(struct npy *npy, uint64_t file_size)
{
	char text[MAX_DICTIONARY + 1];
	uint64_t present;
	size_t start;
	int err;

	err = read_preamble(npy, file_size, &start)
		      ?: read_at(npy->fd, npy->path, text, npy->data_offset - start, start);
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
	return 0;
}

int npy_open(struct npy *npy, const char *path)
{
	uint64_t size;
	int fd = open_regular(path, &size), err;

	*npy = (struct npy){};
	if (fd < 0)
		return fd;
	npy->path = path;
	npy->fd = fd;
	err = read_header(npy, size);
	if (err)
		npy_close(npy);
	return err;
}

void npy_close(struct npy *npy)
{
	if (npy->path)
		close(npy->fd);
	npy->path = NULL;
}

static void swap_bytes(void *data, size_t count, unsigned int item_size)
{
	uint16_t *shorts = data;
	uint32_t *words = data;
	uint64_t *longs = data;

	for (size_t i = 0; i < count; i++) {
		if (item_size == 2)
			shorts[i] = bswap_16(shorts[i]);
		else if (item_size == 4)
			words[i] = bswap_32(words[i]);
		else if (item_size == 8)
			longs[i] = bswap_64(longs[i]);
	}
}

int npy_read(const struct npy *npy, uint64_t first, size_t count, void *out)
{
	int err = read_at(npy->fd, npy->path, out, count * npy->item_size,
			  npy->data_offset + first * npy->item_size);

	if (err)
		return err;
	if (npy->swapped)
		swap_bytes(out, count, npy->item_size);
	return 0;
}

/* Widens in place, so it works from the last element to the first. */
static inline void widen(int64_t *data, size_t count, size_t item_size, bool is_signed)
{
	unsigned int spare_bits = 64 - 8 * item_size;

	for (size_t i = count; i--;) {
		uint64_t item = 0;

		/* Copy it into the high bytes, so that the shift extends the sign. */
		memcpy((char *)&item + (NATIVE_ORDER == '<' ? 8 - item_size : 0),
		       (char *)data + i * item_size, item_size);
		data[i] = is_signed ? (int64_t)item >> spare_bits : (int64_t)(item >> spare_bits);
	}
}

int npy_read_integers(const struct npy *npy, uint64_t first, size_t count, int64_t *out)
{
	bool is_signed = npy->kind == 'i';
	int err;

	err = npy_read(npy, first, count, out);
	if (err)
		return err;
	/* int32 is the common case, and a constant size makes its loop fast. */
	if (npy->item_size == 4)
		widen(out, count, 4, is_signed);
	else if (npy->item_size < 4)
		widen(out, count, npy->item_size, is_signed);
	for (size_t i = 0; !is_signed && i < count; i++)
		if (out[i] < 0)
			return error_set(-EINVAL,
					 "%s: position %" PRIu64 ": %" PRIu64 " is out of range",
					 npy->path, first + i, (uint64_t)out[i]);
	return 0;
}

void npy_format_header(char header[NPY_HEADER_SIZE], const char *type, uint64_t rows,
		       uint64_t columns)
{
	char second[24] = "";
	int length = 10;

	if (columns)
		snprintf(second, sizeof(second), " %" PRIu64, columns);
	memcpy(header, MAGIC "\1", MAGIC_SIZE + 2);
	header[8] = NPY_HEADER_SIZE - length;
	header[9] = 0;
	length +=
		snprintf(header + length, NPY_HEADER_SIZE - length,
			 "{'descr': '%c%.2s', 'fortran_order': False, 'shape': (%" PRIu64 ",%s), }",
			 NATIVE_ORDER, type, rows, second);
	memset(header + length, ' ', NPY_HEADER_SIZE - length);
	header[NPY_HEADER_SIZE - 1] = '\n';
}
