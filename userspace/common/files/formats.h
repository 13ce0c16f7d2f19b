/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What a file's first bytes announce, and what to tell the user of a pickle. */
#ifndef XG_FORMATS_H
#define XG_FORMATS_H

#include <stddef.h>

#define FORMAT_BYTES 16 /* are enough to tell */
#define NPY_MAGIC "\x93NUMPY"

enum format {
	FORMAT_UNKNOWN,
	FORMAT_NPY,
	FORMAT_ZIP,
	FORMAT_SAFETENSORS,
	FORMAT_PICKLE,
	FORMAT_TORCH,
	FORMAT_COMPRESSED,
	FORMAT_PARQUET,
	FORMAT_UTF16,
};

enum format format_of(const void *start, size_t size);

/* As in "a .npy file". */
const char *format_name(enum format format);

/*
 * Fails with the line of Python that converts the file. The format is FORMAT_PICKLE, FORMAT_TORCH,
 * or for an array of objects, that of its file. path may be FILE:NAME.
 */
int refuse_pickle(const char *path, enum format format);

#endif
