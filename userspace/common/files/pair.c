// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "pair.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct stamp {
	char magic[8];
	uint64_t value;
};

_Static_assert(sizeof(struct stamp) == STAMP_SIZE, "a stamp has no padding");

static const char magic[8] = "xgather";

int pair_write_stamp(struct output *output, uint64_t stamp, uint64_t offset, char *error)
{
	struct stamp trailer = { .value = stamp };

	memcpy(trailer.magic, magic, sizeof(magic));
	return output_write(output, &trailer, sizeof(trailer), offset, error);
}

static uint64_t stamp_of(const struct npy *file)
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
	char ignored[ERROR_SIZE];
	struct npy file;
	uint64_t stamp = npy_open(&file, path, ignored) ? 0 : stamp_of(&file);

	npy_close(&file);
	return stamp;
}

static int name_parked(char parked[PATH_MAX], const char *path, uint64_t stamp, char *error)
{
	if (snprintf(parked, PATH_MAX, "%s.%016" PRIx64, path, stamp) < PATH_MAX)
		return 0;
	return fail_with(error, "%s: %s", path, strerror(ENAMETOOLONG));
}

int pair_open(struct pair *pair, const char *path, const char *state_path, char *error)
{
	char target[PATH_MAX];

	*pair = (struct pair){};
	if (npy_open(&pair->table, path, error))
		return -1;
	pair->stamp = stamp_of(&pair->table);
	if (!state_path)
		return 0;
	if (access(state_path, F_OK) && !follow_links(state_path, target) &&
	    !name_parked(pair->parked, target, pair->stamp, error) && !access(pair->parked, F_OK))
		state_path = pair->parked;
	if (npy_open(&pair->state, state_path, error))
		return -1;
	if (stamp_of(&pair->state) != pair->stamp)
		return fail_with(error, "%s and %s are not from the same save", path, state_path);
	return 0;
}

void pair_close(struct pair *pair)
{
	npy_close(&pair->table);
	npy_close(&pair->state);
}

int pair_commit(struct output *table, struct output *state, uint64_t stamp, char *error)
{
	char old[PATH_MAX], new[PATH_MAX];
	int err;

	if (name_parked(old, state->target, stamp_at(table->target), error) ||
	    name_parked(new, state->target, stamp, error))
		return -1;
	err = rename_durably(state->temporary, new, error);
	if (!err && !access(state->target, F_OK))
		err = rename_durably(state->target, old, error);
	err = err ?: output_commit(table, error);
	/* A failure after the rename leaves the new table, which needs the new state. */
	if (err && !access(table->temporary, F_OK)) {
		if (access(state->target, F_OK))
			rename(old, state->target);
		unlink(new);
	}
	if (err || rename_durably(new, state->target, error))
		return -1;
	unlink(old);
	return 0;
}
