// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Bags as the rows of a matrix, or as PyTorch takes them: all ids, and the offset of each bag. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "array.h"
#include "bags.h"

#define WINDOW_OFFSETS 8192

struct array_reader {
	struct bag_reader reader;
	struct array_file indices;
	struct array_file offsets;	/* not open for a matrix */
	uint64_t total;			/* bags */
	int64_t start;			/* of the next bag */
	uint64_t loaded;		/* the position after the last offset in the window */
	int64_t window[WINDOW_OFFSETS]; /* of offsets, or of one column of a matrix */
};

/*
 * Reads the offset at this position, checks it, and makes it the start of the next bag. Positions
 * must come in order. If the file omits the last offset, that is the number of ids.
 */
static int advance(struct array_reader *arrays, uint64_t position)
{
	const struct array_file *file = &arrays->offsets;
	int64_t offset, id_count = arrays->indices.count;
	int err;

	if (!file->path) {
		arrays->start = (int64_t)(position * arrays->indices.shape[1]);
		return 0;
	}
	if (position == file->count) {
		arrays->start = id_count;
		return 0;
	}
	if (position == arrays->loaded) {
		arrays->loaded = MIN(position + WINDOW_OFFSETS, file->count);
		err = array_read_integers(file, position, arrays->loaded - position,
					  arrays->window);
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

/* Reads whole rows of a column-major matrix, from the row-major position `first` on. */
static int read_transposed(struct array_reader *arrays, uint64_t first, size_t count, int64_t *ids)
{
	const uint64_t *shape = arrays->indices.shape;
	size_t rows = count / shape[1];

	for (size_t done = 0; done < rows; done += WINDOW_OFFSETS) {
		size_t run = MIN(WINDOW_OFFSETS, rows - done);

		for (size_t column = 0; column < shape[1]; column++) {
			int err = array_read_integers(&arrays->indices,
						      column * shape[0] + first / shape[1] + done,
						      run, arrays->window);

			if (err)
				return err;
			for (size_t i = 0; i < run; i++)
				ids[(done + i) * shape[1] + column] = arrays->window[i];
		}
	}
	return 0;
}

static int refuse_position(const struct array_reader *arrays, uint64_t position, uint64_t bag,
			   int64_t id)
{
	char text[24];

	snprintf(text, sizeof(text), "%" PRId64, id);
	error_describe("%s: position %" PRIu64 " (bag %" PRIu64 ")", arrays->indices.path, position,
		       bag);
	return refuse_id(&arrays->reader.rules, text);
}

/*
 * Appends the ids of the last `bags` bags, which start at position `first`. The list already has
 * their offsets, as they would be with the padding.
 */
static int read_ids(struct array_reader *arrays, uint64_t first, size_t bags, struct bag_list *list)
{
	const struct id_rules rules = arrays->reader.rules;
	int64_t *ends = list->offsets.at + list->offsets.count - bags, *ids;
	size_t count = arrays->start - first, base = list->ids.count, kept = base;
	int err = words_reserve(&list->ids, count);

	if (err)
		return err;
	ids = list->ids.at;
	if (!arrays->offsets.path && arrays->indices.column_major)
		err = read_transposed(arrays, first, count, ids + base);
	else
		err = array_read_integers(&arrays->indices, first, count, ids + base);
	for (size_t bag = 0, at = base; bag < bags && !err; bag++) {
		for (size_t end = ends[bag]; at < end; at++) {
			if (is_padding(&rules, ids[at]))
				continue;
			if ((uint64_t)ids[at] >= rules.rows)
				return refuse_position(arrays, first + at - base,
						       arrays->reader.bags - bags + bag, ids[at]);
			ids[kept++] = ids[at];
		}
		ends[bag] = (int64_t)kept;
	}
	list->ids.count = kept;
	return err;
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
	err = list ? read_ids(arrays, first, count, list) : 0;
	return err ?: (ssize_t)count;
}

static void close_arrays(struct bag_reader *reader)
{
	struct array_reader *arrays = (struct array_reader *)reader;

	array_close(&arrays->indices);
	array_close(&arrays->offsets);
	free(arrays);
}

static int open_integers(struct array_file *file, const struct input *input, const char *role)
{
	int err = array_open_input(file, input);

	if (!err && array_has_floats(file) && file->item_size < sizeof(float))
		return error_set(-EINVAL, "%s: holds 16-bit floats; %s are integers", input->path,
				 role);
	return err;
}

/* One column, or one row, will do. */
static int check_vector(const struct array_file *file, const char *role, const char *advice)
{
	if (file->dims == 1 || (file->dims == 2 && (file->shape[0] == 1 || file->shape[1] == 1)))
		return 0;
	return error_set(-EINVAL, "%s: %s are a flat array, but this one is %u-dimensional%s",
			 file->path, role, file->dims, file->dims == 2 ? advice : "");
}

static int start_matrix(struct array_reader *arrays)
{
	const struct array_file *file = &arrays->indices;

	if (file->dims == 1)
		return error_set(
			-EINVAL,
			"%s: there are ids but no bags; give --offsets, or a matrix with a row for each bag",
			file->path);
	if (file->dims != 2)
		return error_set(-EINVAL,
				 "%s: is %u-dimensional; give a matrix with a row for each bag",
				 file->path, file->dims);
	if (file->shape[0] && !file->shape[1])
		return error_set(-EINVAL, "%s: its rows are empty", file->path);
	arrays->total = file->shape[0];
	arrays->indices.column_major &= file->shape[1] > 1;
	return 0;
}

static int start_offsets(struct array_reader *arrays, const struct input *input, bool last_offset)
{
	const struct array_file *offsets = &arrays->offsets;
	int err = check_vector(&arrays->indices, "with --offsets, indices",
			       "; without --offsets, each row is a bag")
			  ?: open_integers(&arrays->offsets, input, "offsets")
			  ?: check_vector(offsets, "offsets", "");

	if (err)
		return err;
	if (!offsets->count && (last_offset || arrays->indices.count))
		return error_set(-EINVAL, "%s: position 0: there are no offsets%s", offsets->path,
				 arrays->indices.count ? ", so there are ids but no bags"
						       : "; the first must be 0");
	arrays->total = offsets->count - last_offset;
	return advance(arrays, 0);
}

struct bag_reader *bags_open_arrays(const struct input *indices, const struct input *offsets,
				    bool last_offset, struct id_rules rules)
{
	struct array_reader *arrays = calloc(1, sizeof(*arrays));
	int err;

	if (!arrays)
		return error_null(error_set(-ENOMEM, "%s: out of memory", indices->path));
	arrays->reader =
		(struct bag_reader){ .read = read_arrays, .close = close_arrays, .rules = rules };
	err = open_integers(&arrays->indices, indices, "indices");
	if (!err)
		err = offsets->path ? start_offsets(arrays, offsets, last_offset)
				    : start_matrix(arrays);
	if (!err)
		return &arrays->reader;
	close_arrays(&arrays->reader);
	return error_null(err);
}
