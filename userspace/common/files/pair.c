// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "pair.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define OPEN_ATTEMPTS 100

struct stamp {
	char magic[8];
	uint64_t value;
};

_Static_assert(sizeof(struct stamp) == STAMP_SIZE, "a stamp has no padding");

static const char magic[8] = "xgather";

int pair_write_stamp(struct output *output, uint64_t stamp, uint64_t offset)
{
	struct stamp trailer = { .value = stamp };

	memcpy(trailer.magic, magic, sizeof(magic));
	return output_write(output, &trailer, sizeof(trailer), offset);
}

static uint64_t stamp_of(const struct array_file *file)
{
	struct stamp trailer;
	ssize_t got = pread(file->fd, &trailer, sizeof(trailer),
			    file->data_offset + file->count * file->item_size);

	if (got != sizeof(trailer) || memcmp(trailer.magic, magic, sizeof(magic)) != 0)
		return 0;
	return trailer.value;
}

static uint64_t stamp_at(const char *path)
{
	struct array_file file;
	uint64_t stamp = array_open(&file, path) ? 0 : stamp_of(&file);

	array_close(&file);
	return stamp;
}

static int name_parked(char parked[PATH_MAX], const char *path, uint64_t stamp)
{
	if (snprintf(parked, PATH_MAX, "%s.%016" PRIx64, path, stamp) < PATH_MAX)
		return 0;
	return error_system(-ENAMETOOLONG, "%s", path);
}

static int open_state(struct pair *pair, const char *path)
{
	int err = array_open(&pair->state, path);

	if (err || stamp_of(&pair->state) == pair->stamp)
		return err;
	array_close(&pair->state);
	return error_set(-EINVAL, "%s and %s are not from the same save", pair->table.path, path);
}

/* A save that is under way may move the state to its parked name, or back, between two tries. */
static int find_state(struct pair *pair, const char *path)
{
	char target[PATH_MAX];

	if (!open_state(pair, path))
		return 0;
	if (!follow_links(path, target) && !name_parked(pair->parked, target, pair->stamp) &&
	    !open_state(pair, pair->parked))
		return 0;
	return open_state(pair, path);
}

int pair_open(struct pair *pair, const char *path, const char *state_path)
{
	for (int attempt = 1;; attempt++) {
		int err;

		*pair = (struct pair){};
		err = array_open(&pair->table, path);
		if (err)
			return err;
		pair->stamp = stamp_of(&pair->table);
		if (!state_path || !find_state(pair, state_path))
			return 0;
		/* If a newer save has removed this table's state, start again with the new table.
		 */
		if (attempt == OPEN_ATTEMPTS || stamp_at(path) == pair->stamp)
			return find_state(pair, state_path);
		pair_close(pair);
	}
}

void pair_close(struct pair *pair)
{
	array_close(&pair->table);
	array_close(&pair->state);
}

int pair_commit(struct output *table, struct output *state, uint64_t stamp)
{
	char old[PATH_MAX], new[PATH_MAX];
	int err;

	err = name_parked(old, state->target, stamp_at(table->target))
		      ?: name_parked(new, state->target, stamp);
	if (err)
		return err;
	err = rename_durably(state->temporary, new);
	if (!err && !access(state->target, F_OK))
		err = rename_durably(state->target, old);
	err = err ?: output_commit(table);
	/* A failure after the rename leaves the new table, which needs the new state. */
	if (err && !access(table->temporary, F_OK)) {
		if (access(state->target, F_OK))
			rename(old, state->target);
		unlink(new);
	}
	err = err ?: rename_durably(new, state->target);
	if (err)
		return err;
	unlink(old);
	return 0;
}
