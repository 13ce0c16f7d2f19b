// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Any bytes as bags: text, a matrix, or two .npy files end to end. Whatever is accepted must be
 * safe to look up, and ranks that share the file must accept the same bags as one rank alone.
 */
#include <assert.h>
#include <string.h>

#include "common/files/formats.h"
#include "common/files/spool.h"
#include "memory_file.h"

#define ROWS 1000

struct totals {
	bool refused;
	uint64_t bags;
	uint64_t ids;
};

static struct bag_reader *open_bags(const uint8_t *data, size_t size)
{
	static struct memory_file files[2];
	const uint8_t *second = size ? memmem(data + 1, size - 1, NPY_MAGIC, 6) : NULL;
	struct id_rules rules = { ROWS, size % 3, size % 3 == 1 ? -1 : 2 };
	struct input first = { memory_file(&files[0], data, size) }, offsets = {};

	if (format_of(data, size) == FORMAT_UNKNOWN)
		return bags_open_text(&first, rules);
	if (second && format_of(data, size) == FORMAT_NPY) {
		memory_file(&files[0], data, second - data);
		offsets.path = memory_file(&files[1], second, data + size - second);
	}
	return bags_open_arrays(&first, &offsets, size % 2, rules);
}

static void add_batch(struct totals *totals, const struct batch *batch)
{
	assert(!batch->offsets[0]);
	for (size_t bag = 0; bag < batch->count; bag++) {
		assert(batch->offsets[bag] <= batch->offsets[bag + 1]);
		for (int64_t i = batch->offsets[bag]; i < batch->offsets[bag + 1]; i++) {
			assert(batch->ids[i] >= 0 && batch->ids[i] < ROWS);
			totals->ids += batch->ids[i] + 1;
		}
	}
	totals->bags += batch->count;
}

static void read_share(const uint8_t *data, size_t size, struct deal deal, struct totals *totals)
{
	struct bag_reader *reader;
	struct spool spool = { .deal = deal };
	struct batch batch;
	int more = -1;

	error_describe("%s", "");
	reader = open_bags(data, size);
	if (reader) {
		while ((more = spool_fill(&spool, reader)) > 0)
			;
		reader->close(reader);
	}
	while (!more && !spool_next(&spool, &batch) && batch.count)
		add_batch(totals, &batch);
	assert(!more == !*xg_error() && !strchr(xg_error(), '\n'));
	totals->refused |= more;
	spool_free(&spool);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct totals alone = {}, shared = {};

	read_share(data, size, (struct deal){ 128, 0, 1, 1 }, &alone);
	read_share(data, size, (struct deal){ 2, 0, 2, 1 }, &shared);
	read_share(data, size, (struct deal){ 2, 1, 2, 1 }, &shared);
	/* Only a rank that reads all of a zip archive can compare its checksum. */
	assert(alone.refused == shared.refused ||
	       (alone.refused && format_of(data, size) == FORMAT_ZIP));
	assert(alone.refused || (alone.bags == shared.bags && alone.ids == shared.ids));
	return 0;
}
