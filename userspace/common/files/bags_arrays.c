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
 * Reads and checks an offset into start. Positions come in order; the one past the file is implied.
 */
static int advance(struct array_reader *arrays, uint64_t position, char *error)
{
	const struct npy *file = &arrays->offsets;
	int64_t offset, id_count = arrays->indices.count;

	if (position == file->count) {
		arrays->start = id_count;
		return 0;
	}
	if (position == arrays->loaded) {
		arrays->loaded = MIN(position + WINDOW_OFFSETS, file->count);
		if (npy_read_integers(file, position, arrays->loaded - position, arrays->window,
				      error))
			return -1;
	}
	offset = arrays->window[position % WINDOW_OFFSETS];
	if (!position && offset)
		return fail_with(error, "%s: position 0: offsets start at %" PRId64 ", not at 0",
				 file->path, offset);
	if (offset < arrays->start)
		return fail_with(error,
				 "%s: position %" PRIu64 ": offsets decrease, from %" PRId64
				 " to %" PRId64,
				 file->path, position, arrays->start, offset);
	if (offset > id_count)
		return fail_with(error,
				 "%s: position %" PRIu64 ": offset %" PRId64
				 " is beyond the %" PRId64 " indices",
				 file->path, position, offset, id_count);
	if (position == arrays->total && offset < id_count)
		return fail_with(
			error,
			"%s: position %" PRIu64 ": offsets end at %" PRId64
			", short of the %" PRId64
			" indices; for one offset a bag, PyTorch's default, pass --no-last-offset",
			file->path, position, offset, id_count);
	arrays->start = offset;
	return 0;
}

/* Appends the ids from first up to the next bag's start. The list already has their offsets. */
static int read_ids(struct array_reader *arrays, uint64_t first, struct bag_list *list, char *error)
{
	struct words *ids = &list->ids;
	size_t count = arrays->start - first;

	if (words_reserve(ids, count, error) ||
	    npy_read_integers(&arrays->indices, first, count, ids->at + ids->count, error))
		return -1;
	for (size_t i = 0; i < count; i++, ids->count++) {
		uint64_t bag = arrays->reader.bags;

		if ((uint64_t)ids->at[ids->count] < arrays->reader.rows)
			continue;
		for (size_t end = list->offsets.count - 1;
		     list->offsets.at[end] > (int64_t)ids->count; end--)
			bag--;
		return fail_with(error,
				 "%s: position %" PRIu64 " (bag %" PRIu64 "): row id %" PRId64
				 " is out of range: the table has %" PRIu64 " rows",
				 arrays->indices.path, first + i, bag, ids->at[ids->count],
				 arrays->reader.rows);
	}
	return 0;
}

static ssize_t read_arrays(struct bag_reader *reader, size_t count, struct bag_list *list,
			   char *error)
{
	struct array_reader *arrays = (struct array_reader *)reader;
	int64_t first = arrays->start;

	count = MIN(count, arrays->total - reader->bags);
	for (size_t i = 0; i < count; i++) {
		if (advance(arrays, ++reader->bags, error))
			return -1;
		if (list &&
		    words_push(&list->offsets, list->ids.count + arrays->start - first, error))
			return -1;
	}
	if (list && read_ids(arrays, first, list, error))
		return -1;
	return count;
}

static void close_arrays(struct bag_reader *reader)
{
	struct array_reader *arrays = (struct array_reader *)reader;

	npy_close(&arrays->indices);
	npy_close(&arrays->offsets);
	free(arrays);
}

static int open_vector(struct npy *file, const char *path, const char *role, char *error)
{
	if (npy_open(file, path, error))
		return -1;
	if (file->dims != 1)
		return fail_with(error, "%s: %s are a flat array, but this one is %u-dimensional",
				 path, role, file->dims);
	/* numpy.array([]) is float64. */
	if (file->kind == 'f' && file->count)
		return fail_with(error, "%s: holds floats; %s are integers", path, role);
	return 0;
}

static int start_arrays(struct array_reader *arrays, bool last_offset, char *error)
{
	if (!arrays->offsets.count && (last_offset || arrays->indices.count))
		return fail_with(error, "%s: position 0: there are no offsets; the first must be 0",
				 arrays->offsets.path);
	arrays->total = arrays->offsets.count - last_offset;
	return advance(arrays, 0, error);
}

struct bag_reader *bags_open_arrays(const char *indices, const char *offsets, bool last_offset,
				    uint64_t rows, char *error)
{
	struct array_reader *arrays = calloc(1, sizeof(*arrays));

	if (!arrays) {
		set_error(error, "%s: out of memory", indices);
		return NULL;
	}
	arrays->reader =
		(struct bag_reader){ .read = read_arrays, .close = close_arrays, .rows = rows };
	if (!open_vector(&arrays->indices, indices, "indices", error) &&
	    !open_vector(&arrays->offsets, offsets, "offsets", error) &&
	    !start_arrays(arrays, last_offset, error))
		return &arrays->reader;
	close_arrays(&arrays->reader);
	return NULL;
}
