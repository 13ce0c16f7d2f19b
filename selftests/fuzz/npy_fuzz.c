// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Any bytes as a table. An accepted file must load, unless a value is too large for float32. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "common/files/table_file.h"
#include "memory_file.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct memory_file file;
	const char *path = memory_file(&file, data, size);
	struct npy npy;
	int err = npy_open(&npy, path) ?: table_file_check(&npy);

	if (!err) {
		float *cells = calloc(npy.count + 1, sizeof(*cells));
		uint64_t first = npy.shape[0] * (size % 3) / 3;

		assert(npy.count * npy.item_size < size);
		err = table_file_read(&npy, first, npy.shape[0] - first, cells);
		assert(!err || strstr(xg_error(), "too large for float32"));
		free(cells);
	}
	assert(!err || (!strncmp(xg_error(), path, strlen(path)) && !strchr(xg_error(), '\n')));
	npy_close(&npy);
	return 0;
}
