// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Bags as PyTorch takes them: all ids in one array, and in another the offset of each bag. */
#include <inttypes.h>
#include <stdlib.h>

#include "bags.h"
#include "npy.h"

#define WINDOW_OFFSETS 8192

struct array_reader {
	struct bag_reader reader;
	struct npy indices;
	struct npy offsets;
	uint64_t total;	 /* bags */
	int64_t start;	 /* of the next bag */
	uint64_t loaded; /* the position after the last offset in the window */
	int64_t window[WINDOW_OFFSETS];
};

/*
 * Reads the offset at this position, checks it, and makes it the start of the next bag. Positions
 * must come in order. If the file omits the last offset, that is the number of ids.
 */
static int advance(struct array_reader *arrays, uint64_t position)
{
	const struct npy *file = &arrays->offsets;
	int64_t offset, id_count = arrays->indices.count;
	int err;

	if (position == file->count) {
		arrays->start = id_count;
		return 0;
	}
	if (position == arrays->loaded) {
		arrays->loaded = MIN(position + WINDOW_OFFSETS, file->count);
		err = npy_read_integers(file, position, arrays->loaded - position, arrays->window);
		if (err)
			return err;
	}
	offset = arrays->window[position % WINDOW_OFFSETS];
	if (!position && offset)
		return error_set(-EINVAL, "%s: position 0: offsets start at %" PRId64 ", not at 0",
				 file->path, offset);
	if (offset < arrays->start)
		return error_set(-EINVAL,
				 "%s: position %" PRIu64 ": offsets decrease, from %" PRId64
				 " to %" PRId64,
				 file->path, position, arrays->start, offset);
	if (offset > id_count)
		return error_set(-EINVAL,
				 "%s: position %" PRIu64 ": offset %" PRId64
				 " is beyond the %" PRId64 " indices",
				 file->path, position, offset, id_count);
	if (position == arrays->total && offset < id_count)
		return error_set(
			-EINVAL,
			"%s: position %" PRIu64 ": offsets end at %" PRId64
			", short of the %" PRId64
			" indices; for one offset a bag, PyTorch's default, pass --no-last-offset",
			file->path, position, offset, id_count);
	arrays->start = offset;
	return 0;
}

/* Appends the ids from first up to the next bag's start. The list already has their offsets. */
static int read_ids(struct array_reader *arrays, uint64_t first, struct bag_list *list)
{
	struct words *ids = &list->ids;
	size_t count = arrays->start - first;
	int err;

	err = words_reserve(ids, count)
		      ?: npy_read_integers(&arrays->indices, first, count, ids->at + ids->count);
	if (err)
		return err;
	for (size_t i = 0; i < count; i++, ids->count++) {
		uint64_t bag = arrays->reader.bags;

		if ((uint64_t)ids->at[ids->count] < arrays->reader.rows)
			continue;
		for (size_t end = list->offsets.count - 1;
		     list->offsets.at[end] > (int64_t)ids->count; end--)
			bag--;
		return error_set(-EINVAL,
				 "%s: position %" PRIu64 " (bag %" PRIu64 "): row id %" PRId64
				 " is out of range: the table has %" PRIu64 " rows",
				 arrays->indices.path, first + i, bag, ids->at[ids->count],
				 arrays->reader.rows);
	}
	return 0;
}

static ssize_t read_arrays(struct bag_reader *reader, size_t count, struct bag_list *list)
{
	struct array_reader *arrays = (struct array_reader *)reader;
	int64_t first = arrays->start;
	int err;

	count = MIN(count, arrays->total - reader->bags);
	for (size_t i = 0; i < count; i++) {
		err = advance(arrays, ++reader->bags);
		if (!err && list)
			err = words_push(&list->offsets, list->ids.count + arrays->start - first);
		if (err)
			return err;
	}
	err = list ? read_ids(arrays, first, list) : 0;
	return err ?: (ssize_t)count;
}

static void close_arrays(struct bag_reader *reader)
{
	struct array_reader *arrays = (struct array_reader *)reader;

	npy_close(&arrays->indices);
	npy_close(&arrays->offsets);
	free(arrays);
}

static int open_vector(struct npy *file, const char *path, const char *role)
{
	int err = npy_open(file, path);

	if (err)
		return err;
	if (file->dims != 1)
		return error_set(-EINVAL, "%s: %s are a flat array, but this one is %u-dimensional",
				 path, role, file->dims);
	/* numpy.array([]) is float64. */
	if (file->kind == 'f' && file->count)
		return error_set(-EINVAL, "%s: holds floats; %s are integers", path, role);
	return 0;
}

static int start_arrays(struct array_reader *arrays, bool last_offset)
{
	if (!arrays->offsets.count && (last_offset || arrays->indices.count))
		return error_set(-EINVAL,
				 "%s: position 0: there are no offsets; the first must be 0",
				 arrays->offsets.path);
	arrays->total = arrays->offsets.count - last_offset;
	return advance(arrays, 0);
}

struct bag_reader *bags_open_arrays(const char *indices, const char *offsets, bool last_offset,
				    uint64_t rows)
{
	struct array_reader *arrays = calloc(1, sizeof(*arrays));
	int err;

	if (!arrays)
		return error_null(error_set(-ENOMEM, "%s: out of memory", indices));
	arrays->reader =
		(struct bag_reader){ .read = read_arrays, .close = close_arrays, .rows = rows };
	err = open_vector(&arrays->indices, indices, "indices");
	err = err ?: open_vector(&arrays->offsets, offsets, "offsets");
	err = err ?: start_arrays(arrays, last_offset);
	if (!err)
		return &arrays->reader;
	close_arrays(&arrays->reader);
	return error_null(err);
}
