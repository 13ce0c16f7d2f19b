// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Any bytes as a table's file, in any format. An accepted file must load, unless a value is too
 * large for float32 or a zip archive turns out to be damaged.
 */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "common/files/table_file.h"
#include "memory_file.h"

#define MOST_CELLS (1 << 16) /* a compressed file may promise any number */

static int load(const char *path, size_t size)
{
	struct array_file file;
	int err = array_open(&file, path) ?: table_file_check(&file);

	if (!err) {
		uint64_t first = file.shape[0] * (size % 3) / 3;
		size_t rows = MIN(file.shape[0] - first, MOST_CELLS / file.shape[1]);
		float *cells = calloc(rows * file.shape[1] + 1, sizeof(*cells));

		assert(file.member || file.count * file.item_size < size);
		err = table_file_read(&file, first, rows, cells);
		assert(!err || file.member || strstr(xg_error(), "too large for float32"));
		free(cells);
	}
	array_close(&file);
	return err;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const names[] = { "", ":a" };
	static struct memory_file file;

	memory_file(&file, data, size);
	for (size_t i = 0; i < sizeof(names) / sizeof(*names); i++) {
		char path[64];

		snprintf(path, sizeof(path), "%s%s", file.path, names[i]);
		if (load(path, size))
			assert(!strncmp(xg_error(), path, strlen(path)) &&
			       !strchr(xg_error(), '\n'));
	}
	return 0;
}
