// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "spool.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int create_file(struct spool *spool, char *error)
{
	const char *directory = getenv("TMPDIR");
	char *path;

	if (!directory || !*directory)
		directory = "/var/tmp";
	if (asprintf(&path, "%s/xgather-spool-XXXXXX", directory) < 0)
		return fail_with(error, "out of memory");
	spool->fd = mkostemp(path, O_CLOEXEC);
	if (spool->fd < 0) {
		set_error(error, "%s: cannot spool bags there: %s; set TMPDIR", directory,
			  strerror(errno));
		free(path);
		return -1;
	}
	unlink(path);
	spool->path = path;
	return 0;
}

static int write_words(struct spool *spool, const int64_t *words, size_t count, char *error)
{
	uint64_t offset = spool->written;

	spool->written += count * sizeof(*words);
	return write_at(spool->fd, spool->path, words, count * sizeof(*words), offset, error);
}

static int read_words(struct spool *spool, int64_t *words, size_t count, char *error)
{
	uint64_t offset = spool->read;

	spool->read += count * sizeof(*words);
	return read_at(spool->fd, spool->path, words, count * sizeof(*words), offset, error);
}

static int spill_window(struct spool *spool, char *error)
{
	int64_t count = spool->window.count;

	if (!count)
		return 0;
	if (!spool->path && create_file(spool, error))
		return -1;
	spool->window.count = 0;
	if (write_words(spool, &count, 1, error))
		return -1;
	return write_words(spool, spool->window.at, count, error);
}

static int reload_window(struct spool *spool, char *error)
{
	int64_t count;

	/* The window has held this much before. */
	if (read_words(spool, &count, 1, error) ||
	    read_words(spool, spool->window.at, count, error))
		return -1;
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
static ssize_t keep_batch(struct spool *spool, struct bag_reader *reader, char *error)
{
	struct bag_list *parsed = &spool->parsed;
	struct words *window = &spool->window;
	ssize_t count;
	size_t words;

	parsed->offsets.count = parsed->ids.count = 0;
	if (words_push(&parsed->offsets, 0, error))
		return -1;
	count = reader->read(reader, spool->deal.batch_size, parsed, error);
	if (count <= 0)
		return count;
	words = 1 + parsed->offsets.count + parsed->ids.count;
	if ((window->count + words) * sizeof(int64_t) > SPOOL_WINDOW && spill_window(spool, error))
		return -1;
	if (words_reserve(window, words, error))
		return -1;
	window->at[window->count++] = count;
	append(window, &parsed->offsets);
	append(window, &parsed->ids);
	spool->own_bags += count;
	return count;
}

static void free_parsed(struct spool *spool)
{
	free(spool->parsed.offsets.at);
	free(spool->parsed.ids.at);
	spool->parsed = (struct bag_list){};
}

static int finish_filling(struct spool *spool, char *error)
{
	free_parsed(spool);
	if (!spool->path)
		return 0;
	return spill_window(spool, error) ?: reload_window(spool, error);
}

int spool_fill(struct spool *spool, struct bag_reader *reader, char *error)
{
	const struct deal *deal = &spool->deal;

	for (unsigned int rank = 0; rank < deal->ranks; rank++) {
		ssize_t count = rank == deal->rank
					? keep_batch(spool, reader, error)
					: reader->read(reader, deal->batch_size, NULL, error);

		if (count < 0)
			return -1;
		if ((size_t)count < deal->batch_size)
			return finish_filling(spool, error);
	}
	return 1;
}

int spool_next(struct spool *spool, struct batch *batch, char *error)
{
	static const int64_t nothing;
	const int64_t *words;

	*batch = (struct batch){ 0, &nothing, &nothing };
	if (spool->cursor == spool->window.count) {
		if (spool->read == spool->written)
			return 0;
		if (reload_window(spool, error))
			return -1;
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
	free(spool->path);
	free(spool->window.at);
	free_parsed(spool);
	*spool = (struct spool){};
}
