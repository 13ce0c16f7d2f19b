// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "spool.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int create_file(struct spool *spool)
{
	spool->fd = scratch_open("spool bags");
	if (spool->fd < 0)
		return spool->fd;
	spool->path = scratch_directory();
	return 0;
}

static int write_words(struct spool *spool, const int64_t *words, size_t count)
{
	uint64_t offset = spool->written;

	spool->written += count * sizeof(*words);
	return write_at(spool->fd, spool->path, words, count * sizeof(*words), offset);
}

static int read_words(struct spool *spool, int64_t *words, size_t count)
{
	uint64_t offset = spool->read;

	spool->read += count * sizeof(*words);
	return read_at(spool->fd, spool->path, words, count * sizeof(*words), offset);
}

static int spill_window(struct spool *spool)
{
	int64_t count = spool->window.count;
	int err;

	if (!count)
		return 0;
	err = spool->path ? 0 : create_file(spool);
	if (err)
		return err;
	spool->window.count = 0;
	return write_words(spool, &count, 1) ?: write_words(spool, spool->window.at, count);
}

static int reload_window(struct spool *spool)
{
	int64_t count;
	int err;

	err = read_words(spool, &count, 1);
	if (err)
		return err;
	assert((size_t)count <= spool->window.capacity);
	err = read_words(spool, spool->window.at, count);
	if (err)
		return err;
	spool->window.count = count;
	spool->cursor = 0;
	return 0;
}

static void append(struct words *to, const struct words *from)
{
	if (from->count)
		memcpy(to->at + to->count, from->at, from->count * sizeof(*from->at));
	to->count += from->count;
}

/* Returns how many bags the batch has. */
static ssize_t keep_batch(struct spool *spool, struct bag_reader *reader)
{
	struct bag_list *parsed = &spool->parsed;
	struct words *window = &spool->window;
	ssize_t count;
	size_t words;
	int err;

	parsed->offsets.count = parsed->ids.count = 0;
	err = words_push(&parsed->offsets, 0);
	if (err)
		return err;
	count = reader->read(reader, spool->deal.batch_size, parsed);
	if (count <= 0)
		return count;
	words = 1 + parsed->offsets.count + parsed->ids.count;
	err = (window->count + words) * sizeof(int64_t) > SPOOL_WINDOW / spool->deal.tables
		      ? spill_window(spool)
		      : 0;
	err = err ?: words_reserve(window, words);
	if (err)
		return err;
	window->at[window->count++] = count;
	append(window, &parsed->offsets);
	append(window, &parsed->ids);
	spool->own_bags += count;
	spool->own_ids += parsed->ids.count;
	return count;
}

static void free_parsed(struct spool *spool)
{
	free(spool->parsed.offsets.at);
	free(spool->parsed.ids.at);
	spool->parsed = (struct bag_list){};
}

static int finish_filling(struct spool *spool)
{
	free_parsed(spool);
	if (!spool->path)
		return 0;
	return spill_window(spool) ?: reload_window(spool);
}

int spool_fill(struct spool *spool, struct bag_reader *reader)
{
	const struct deal *deal = &spool->deal;

	for (unsigned int rank = 0; rank < deal->ranks; rank++) {
		ssize_t count = rank == deal->rank ? keep_batch(spool, reader)
						   : reader->read(reader, deal->batch_size, NULL);

		if (count < 0)
			return (int)count;
		if ((size_t)count < deal->batch_size)
			return finish_filling(spool);
	}
	return 1;
}

int spool_next(struct spool *spool, struct batch *batch)
{
	static const int64_t nothing;
	const int64_t *words;
	int err;

	*batch = (struct batch){ 0, &nothing, &nothing };
	if (spool->cursor == spool->window.count) {
		if (spool->read == spool->written)
			return 0;
		err = reload_window(spool);
		if (err)
			return err;
	}
	words = spool->window.at + spool->cursor;
	batch->count = words[0];
	batch->offsets = words + 1;
	batch->ids = batch->offsets + batch->count + 1;
	spool->cursor = batch->ids + batch->offsets[batch->count] - spool->window.at;
	return 0;
}

void spool_free(struct spool *spool)
{
	if (spool->path)
		close(spool->fd);
	free(spool->window.at);
	free_parsed(spool);
	*spool = (struct spool){};
}
