// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "formats.h"

#include <stdio.h>
#include <string.h>

#include "array.h"

#define LITERAL_SIZE 256

enum format format_of(const void *start, size_t size)
{
	static const struct {
		const char *magic;
		enum format format;
	} magics[] = {
		{ NPY_MAGIC, FORMAT_NPY },
		{ "PK\3\4", FORMAT_ZIP },
		{ "PK\5\6", FORMAT_ZIP },
		{ "\x80\2\x8a\x0a\x6c\xfc\x9c\x46", FORMAT_TORCH }, /* before PyTorch 1.6 */
		{ "\x80\2", FORMAT_PICKLE },
		{ "\x80\3", FORMAT_PICKLE },
		{ "\x80\4", FORMAT_PICKLE },
		{ "\x80\5", FORMAT_PICKLE },
		{ "\x1f\x8b", FORMAT_COMPRESSED },
		{ "BZh", FORMAT_COMPRESSED },
		{ "\xfd\x37zXZ", FORMAT_COMPRESSED },
		{ "\x28\xb5\x2f\xfd", FORMAT_COMPRESSED },
		{ "PAR1", FORMAT_PARQUET },
		{ "\xff\xfe", FORMAT_UTF16 },
		{ "\xfe\xff", FORMAT_UTF16 },
	};

	/* It starts with the 64-bit length of a JSON object, which may look like any short magic.
	 */
	if (size > 8 && !memcmp((const char *)start + 4, "\0\0\0\0{", 5))
		return FORMAT_SAFETENSORS;
	for (size_t i = 0; i < sizeof(magics) / sizeof(*magics); i++) {
		size_t length = strlen(magics[i].magic);

		if (size >= length && !memcmp(start, magics[i].magic, length))
			return magics[i].format;
	}
	return size && size < strlen(NPY_MAGIC) && !memcmp(start, NPY_MAGIC, size) ? FORMAT_NPY
										   : FORMAT_UNKNOWN;
}

const char *format_name(enum format format)
{
	static const char *const names[] = {
		[FORMAT_NPY] = "a .npy file",
		[FORMAT_ZIP] = "a zip archive (.npz, .pt or .xlsx)",
		[FORMAT_SAFETENSORS] = "a .safetensors file",
		[FORMAT_PICKLE] = "a pickle",
		[FORMAT_TORCH] = "a pickle from torch.save",
		[FORMAT_COMPRESSED] = "compressed (gzip, bzip2, xz or zstd)",
		[FORMAT_PARQUET] = "a Parquet file",
		[FORMAT_UTF16] = "UTF-16 text",
	};

	return names[format];
}

/* A Python string. One that is too long loses its last quote, so that it can't be run. */
static const char *literal(char to[LITERAL_SIZE], const char *text)
{
	size_t length = 0;

	to[length++] = '\'';
	for (; *text && length < LITERAL_SIZE - 4; text++) {
		if (*text == '\'' || *text == '\\')
			to[length++] = '\\';
		to[length++] = *text;
	}
	snprintf(to + length, 2, "%s", *text ? "" : "'");
	return to;
}

static int refuse_objects(const char *path, const char *target, const char *file, const char *item)
{
	return error_set(
		-EINVAL,
		"%s: is an array of Python objects, which is a pickle. Convert it in Python, with: "
		"%s numpy.load(%s, allow_pickle=True)%s; "
		"open('rows.txt', 'w').writelines(' '.join(map(str, row)) + '\\n' for row in rows)"
		"  # or for a table, numpy.save('array.npy', numpy.stack(rows).astype('f4'))",
		path, target, file, item);
}

int refuse_pickle(const char *path, enum format format)
{
	char file[PATH_MAX], quoted[LITERAL_SIZE], item[LITERAL_SIZE + 2] = "";
	const char *name = array_split_path(path, file);
	const char *hint = name ? "" : "  # from a dict, pick one with [NAME] after load()";

	if (name)
		snprintf(item, sizeof(item), "[%s]", literal(quoted, name));
	literal(quoted, file);
	if (format == FORMAT_NPY || format == FORMAT_ZIP)
		return refuse_objects(path,
				      format == FORMAT_ZIP && !name ? "[rows] =" : "rows =", quoted,
				      format == FORMAT_ZIP && !name ? ".values()" : item);
	if (format == FORMAT_TORCH)
		return error_set(-EINVAL,
				 "%s: is %s. Convert it in Python, with: numpy.save('array.npy', "
				 "torch.load(%s, map_location='cpu')%s.detach().numpy())%s",
				 path, format_name(format), quoted, item, hint);
	return error_set(-EINVAL,
			 "%s: is %s. Convert it in Python, with: "
			 "numpy.save('array.npy', pickle.load(open(%s, 'rb'))%s)%s",
			 path, format_name(format), quoted, item, hint);
}
