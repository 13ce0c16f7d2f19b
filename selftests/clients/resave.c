// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * resave TABLE STATE NEW_TABLE NEW_STATE: loads a table, checks that lookups see it, and saves it.
 * A state of "-" is none. Rank 0 is killed at its $KILL_AT'th change to a file, or that change
 * fails if it is $FAIL_AT. $STORAGE is an enum xg_storage. $SHARDS, as in "2 3", lays the table out
 * on the last ranks, and "0 0" copies it.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "xgather.h"

#define SAMPLE_ROWS 16
#define MOST_OWNERS 16

static struct xg_job *job;

static bool is_due(const char *variable, int change)
{
	const char *text = getenv(variable);

	return text && atoi(text) == change && xg_rank(job) == 0;
}

static bool change_fails(void)
{
	static int changes;

	if (is_due("KILL_AT", ++changes))
		raise(SIGKILL);
	errno = EIO;
	return is_due("FAIL_AT", changes);
}

/* The library, linked statically, calls these instead of libc's. */
int rename(const char *old, const char *new)
{
	return change_fails() ? -1 : (int)syscall(SYS_renameat2, AT_FDCWD, old, AT_FDCWD, new, 0);
}

ssize_t pwrite(int fd, const void *buf, size_t n, off_t offset)
{
	return change_fails() ? -1 : syscall(SYS_pwrite64, fd, buf, n, offset);
}

int fsync(int fd)
{
	return change_fails() ? -1 : (int)syscall(SYS_fsync, fd);
}

int fdatasync(int fildes)
{
	return fsync(fildes);
}

/* After a refusal the job must be able to end in good order. */
static void must(int err)
{
	if (!err)
		return;
	if (!job || !xg_rank(job))
		warnx("%s", xg_error());
	_exit(xg_leave(job) ? 2 : 1);
}

static struct xg_files files_of(char **paths, float *state)
{
	return (struct xg_files){ sizeof(struct xg_files), paths[0],
				  strcmp(paths[1], "-") ? paths[1] : NULL, state };
}

static const struct xg_layout *chosen_layout(void)
{
	static struct xg_layout layout = { .size = sizeof(layout) };
	static int owners[MOST_OWNERS];
	char *text = getenv("SHARDS");

	if (!text)
		return NULL;
	layout.row_groups = strtoul(text, &text, 10);
	layout.column_groups = strtoul(text, NULL, 10);
	layout.copied = !layout.row_groups;
	for (int i = 0; i < MOST_OWNERS; i++)
		owners[i] = xg_world_size(job) - 1 - i;
	layout.owners = owners;
	return &layout;
}

/* Every rank looks up the first rows. In the default layout and storage, their owners compare. */
static void check_lookups(struct xg_table *table, const struct xg_table_opts *opts)
{
	float *out = calloc(opts->dim, sizeof(*out));

	for (int64_t id = 0; id < SAMPLE_ROWS && id < opts->rows && !opts->layout && !opts->storage;
	     id++) {
		const struct xg_bags bag = { .size = sizeof(bag),
					     .table = table,
					     .count = 1,
					     .offsets = (int64_t[]){ 0, 1 },
					     .ids = &id,
					     .id_count = 1,
					     .out = out };
		int owner = id % xg_world_size(job);
		float cell = owner == xg_rank(job)
				     ? ((float *)opts->shard)[id / xg_world_size(job) * opts->dim]
				     : 0;

		must(xg_lookup(job, &bag, 1));
		must(xg_broadcast(job, &cell, sizeof(cell), owner));
		if (!(fabsf(*out - cell) < 1e-3))
			errx(3, "row %d starts with %g, not %g", (int)id, *out, cell);
	}
	free(out);
}

int main(int argc, char **argv)
{
	struct xg_table_opts opts = { .size = sizeof(opts) };
	struct xg_shard shard = { .size = sizeof(shard) };
	struct xg_files from, to;
	struct xg_table *table;
	float *state;

	if (argc != 5)
		errx(2, "usage: TABLE STATE NEW_TABLE NEW_STATE");
	must(xg_join(NULL, &job));
	must(xg_file_shape(getenv("SHAPE_OF") ?: argv[1], &opts.rows, &opts.dim));
	opts.layout = chosen_layout();
	opts.storage = atoi(getenv("STORAGE") ?: "0");
	must(xg_table_shard(job, &opts, xg_rank(job), &shard));
	opts.shard = calloc(shard.rows * shard.row_bytes + 1, 1);
	state = calloc(shard.rows + 1, sizeof(*state));
	from = files_of(argv + 1, state);
	to = files_of(argv + 3, state);
	must(xg_table_create(job, &opts, &table));
	/* The first round leaves zeros in the switch's cache. */
	check_lookups(table, &opts);
	must(xg_table_load(job, table, &from));
	check_lookups(table, &opts);
	must(xg_table_save(job, table, &to));
	if (xg_leave(job))
		errx(2, "%s", xg_error());
	free(opts.shard);
	free(state);
	return 0;
}
