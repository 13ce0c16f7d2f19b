// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * One rank of threads_test.py: threads_rank CASE DIRECTORY. Several threads use one job at once.
 * Every cell of a table is the same whole number, so a sum that mixes two versions shows.
 */
#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "rank.h"
#include "xgather_sort.h"

#define ROWS 4096
#define DIM 64
#define BAG_IDS 8
#define LOOKERS 2
#define WORDS 4096
#define MOST_RANKS 8

static float shards[2][ROWS * DIM];
static struct xg_table *tables[2];
static _Atomic bool stop;
static _Atomic int lookups;
static const char *directory;

static struct xg_table *make_table(float *shard)
{
	struct xg_table_opts opts = {
		.size = sizeof(opts), .rows = ROWS, .dim = DIM, .shard = shard
	};
	struct xg_table *table;

	check(!xg_table_create(job, &opts, &table));
	return table;
}

/* Returns the call's result. *least is the value of a cell at the last lookup, which never falls.
 */
static int look_up(struct xg_table *table, int turn, float *least)
{
	int64_t ids[BAG_IDS];
	float out[DIM];
	struct xg_bags bags = { sizeof(bags),
				table,
				turn % 2 ? XG_MODE_SUM : XG_MODE_MEAN,
				1,
				(int64_t[]){ 0, BAG_IDS },
				ids,
				BAG_IDS,
				out };
	struct xg_request *request;
	int err;

	for (int i = 0; i < BAG_IDS; i++)
		ids[i] = (turn * 13 + i * 5) % 200;
	if (turn % 3) {
		err = xg_lookup(job, &bags, 1);
	} else {
		err = xg_lookup_start(job, &bags, 1, &request);
		while (!err && turn % 2 && !xg_done(request))
			usleep(50);
		err = err ?: xg_wait(request);
	}
	for (int j = 0; !err && j < DIM; j++) {
		float cell = out[j] / (bags.mode == XG_MODE_SUM ? BAG_IDS : 1);

		check(cell == (int)cell && cell >= *least && out[j] == out[0]);
		*least = cell;
	}
	lookups += !err;
	return err;
}

static void *keep_looking_up(void *table)
{
	float least = 0;
	int err = 0;

	for (int turn = 0; !stop && !err; turn++)
		err = look_up(table, turn, &least);
	return err ? strdup(xg_error()) : NULL;
}

/* Adds 1 to every cell. */
static void update(struct xg_table *table)
{
	static int64_t ids[ROWS];
	float gradient[DIM];
	struct xg_bags bags = { .size = sizeof(bags),
				.table = table,
				.count = 1,
				.offsets = (int64_t[]){ 0, ROWS },
				.ids = ids,
				.id_count = ROWS,
				.gradient = gradient };

	for (int i = 0; i < ROWS; i++)
		ids[i] = i;
	for (int j = 0; j < DIM; j++)
		gradient[j] = -1;
	check(!xg_update(job, table, &bags, rank == 0,
			 &(struct xg_optimiser){ .size = sizeof(struct xg_optimiser), .rate = 1 }));
}

static void make_every_call(int turn)
{
	static int32_t data[MOST_RANKS][WORDS], got[MOST_RANKS][WORDS];
	struct iovec send[MOST_RANKS], receive[MOST_RANKS];
	char path[256];
	float least = (float)turn + 1;

	for (int peer = 0; peer < size; peer++) {
		for (int i = 0; i < WORDS; i++)
			data[peer][i] = WORDS - i + rank;
		send[peer] = (struct iovec){ data[peer], sizeof(data[peer]) };
		receive[peer] = (struct iovec){ got[peer], sizeof(got[peer]) };
	}
	check(!xg_allreduce(job, data, got, WORDS, XG_INT32));
	check(got[0][0] == size * WORDS + size * (size - 1) / 2);
	check(!xg_allgather(job, data, sizeof(*data), got) && got[1][0] == WORDS + 1);
	check(!xg_alltoallv(job, send, receive) && got[size - 1][0] == WORDS + size - 1);
	check(!xg_sort(job, &(struct xg_sort_opts){ .size = sizeof(struct xg_sort_opts),
						    .count = WORDS,
						    .keys = data }));
	check(rank || data[0][0] == 1);
	update(tables[0]);
	check(!look_up(tables[0], 1, &least));
	snprintf(path, sizeof(path), "%s/table.npy", directory);
	check(!xg_table_save(job, tables[0], &(struct xg_files){ sizeof(struct xg_files), path }));
	check(!xg_table_load(job, tables[0], &(struct xg_files){ sizeof(struct xg_files), path }));
	make_table(shards[1]);
}

static void start_threads(pthread_t *threads, struct xg_table *table)
{
	for (int i = 0; i < LOOKERS; i++)
		check(!pthread_create(&threads[i], NULL, keep_looking_up, table));
}

/* With `cause`, each thread must have ended with an error that has that text. */
static void join_threads(pthread_t *threads, const char *cause, const char *other_cause)
{
	for (int i = 0; i < LOOKERS; i++) {
		char *error;

		check(!pthread_join(threads[i], (void **)&error));
		check(cause ? error && (strstr(error, cause) || strstr(error, other_cause))
			    : !error);
		free(error);
	}
}

static void look_up_beside_collectives(void)
{
	pthread_t threads[LOOKERS];

	start_threads(threads, tables[0]);
	for (int turn = 0; turn < 10; turn++)
		make_every_call(turn);
	stop = true;
	join_threads(threads, NULL, NULL);
	check(lookups > 10 && !xg_leave(job));
}

static void *wait_in_an_update(void *unused)
{
	update(tables[0]);
	return unused;
}

/* The last rank makes the call only when every other has got lookups done in the meantime. */
static void look_up_while_a_call_waits(void)
{
	pthread_t waiter;
	float least = 0;
	char path[256];

	if (rank < size - 1) {
		check(!pthread_create(&waiter, NULL, wait_in_an_update, NULL));
		usleep(100000);
		for (int turn = 0; turn < 20; turn++)
			check(!look_up(tables[1], turn, &least));
		snprintf(path, sizeof(path), "%s/%d", directory, rank);
		check(!fclose(fopen(path, "w")) && !pthread_join(waiter, NULL));
	} else {
		for (int peer = 0; peer < size - 1; peer++) {
			snprintf(path, sizeof(path), "%s/%d", directory, peer);
			while (access(path, F_OK))
				usleep(1000);
		}
		update(tables[0]);
	}
	check(!xg_leave(job));
}

static void *wait_in_a_barrier(void *unused)
{
	check(xg_barrier(job) == -ECONNABORTED);
	return unused;
}

static void abort_beside_calls(void)
{
	pthread_t threads[LOOKERS], waiter;

	check(!xg_barrier(job));
	start_threads(threads, tables[0]);
	if (rank == 0) {
		check(!pthread_create(&waiter, NULL, wait_in_a_barrier, NULL));
		while (lookups < 50)
			usleep(1000);
		xg_abort(job, "the watchdog");
		/* Nothing uses the shard any more. */
		memset(shards, 0xff, sizeof(shards));
		check(!pthread_join(waiter, NULL));
	}
	join_threads(threads, "the watchdog", "has left or aborted");
	check(xg_leave(job) == -ECONNABORTED);
}

int main(int argc, char **argv)
{
	check(argc == 3);
	directory = argv[2];
	join();
	check(size <= MOST_RANKS);
	for (int i = 0; i < 2; i++)
		tables[i] = make_table(shards[i]);
	if (!strcmp(argv[1], "collectives"))
		look_up_beside_collectives();
	else if (!strcmp(argv[1], "waiting"))
		look_up_while_a_call_waits();
	else
		abort_beside_calls();
	return 0;
}
