// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Any bytes as a table. An accepted file must load, unless a value is too large for float32. */
#include <assert.h>
#include <string.h>

#include "common/files/shard.h"
#include "memory_file.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct memory_file file;
	const char *path = memory_file(&file, data, size);
	unsigned int ranks = 1 + size % 3;
	struct shard shard;
	int more = -1;

	if (!shard_open(&shard, path, size / 3 % ranks, ranks)) {
		assert(shard.table_rows * shard.dim * shard.file.item_size < size);
		while ((more = shard_load_more(&shard)) > 0)
			;
		assert(more ? !!strstr(xg_error(), "too large for float32")
			    : shard.loaded == shard.rows);
	}
	assert(!more || (!strncmp(xg_error(), path, strlen(path)) && !strchr(xg_error(), '\n')));
	shard_free(&shard);
	return 0;
}
