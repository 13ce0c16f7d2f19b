// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The library's public calls. Each rank is a thread, on the loopback of a new namespace. */
#include <net/if.h>
#include <pthread.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "kselftest_harness.h"
#include "xgather.h"

#define RANKS 3
#define ROWS 1000
#define TIMEOUT_MS 1500

#define FABRIC                                                              \
	"[switch s]\nmode = plain\nport = a h0\nport = b h1\nport = c h2\n" \
	"[host h0]\naddress = 127.0.0.1\n[host h1]\naddress = 127.0.0.2\n"  \
	"[host h2]\naddress = 127.0.0.3\n[job j]\nkey = 1\nhosts = h0 h1 h2\n"

/* The harness's own checks can't be used from other threads. */
#define check(condition)                                                               \
	do {                                                                           \
		if (!(condition))                                                      \
			ksft_exit_fail_msg("line %d: %s (%s)\n", __LINE__, #condition, \
					   xg_error());                                \
	} while (0)
#define check_error(call, code, text) check((call) == (code) && strstr(xg_error(), text))

struct rank {
	int index;
	struct xg_job *job;
	float *shards[2];
	int table_count;
};

static void (*each_rank)(struct rank *rank);
static char fabric_path[64];
static uint32_t wait_ms;

static void *run_rank(void *argument)
{
	struct rank *rank = argument;
	struct xg_job_opts opts = {
		.size = sizeof(opts),
		.fabric = fabric_path,
		.rank = &rank->index,
		.timeout_ms = TIMEOUT_MS,
		.wait_ms = wait_ms,
	};

	check(!xg_join(&opts, &rank->job));
	each_rank(rank);
	check(!xg_leave(rank->job));
	free(rank->shards[0]);
	free(rank->shards[1]);
	return NULL;
}

static void run_job(void (*body)(struct rank *rank))
{
	struct ifreq loopback = { .ifr_name = "lo", .ifr_flags = IFF_UP };
	int file = memfd_create("fabric", 0);
	struct rank ranks[RANKS] = {};
	pthread_t threads[RANKS];

	check(!unshare(CLONE_NEWNET));
	check(!ioctl(socket(AF_INET, SOCK_DGRAM, 0), SIOCSIFFLAGS, &loopback));
	check(write(file, FABRIC, strlen(FABRIC)) == strlen(FABRIC));
	snprintf(fabric_path, sizeof(fabric_path), "/proc/self/fd/%d", file);
	each_rank = body;
	for (int i = 0; i < RANKS; i++) {
		ranks[i].index = i;
		check(!pthread_create(&threads[i], NULL, run_rank, &ranks[i]));
	}
	for (int i = 0; i < RANKS; i++)
		pthread_join(threads[i], NULL);
}

/* Cell (r, j) is r + j. */
static struct xg_table *make_table(struct rank *rank, uint32_t dim)
{
	uint64_t rows = xg_shard_rows(rank->job, ROWS);
	float *shard = rank->shards[rank->table_count++] = calloc(rows * dim, sizeof(*shard));
	struct xg_table_opts opts = {
		.size = sizeof(opts), .rows = ROWS, .dim = dim, .shard = shard
	};
	struct xg_table *table;

	for (uint64_t row = 0; row < rows; row++)
		for (uint32_t j = 0; j < dim; j++)
			shard[row * dim + j] = (float)(row * RANKS + rank->index + j);
	check(!xg_table_create(rank->job, &opts, &table));
	return table;
}

static const int64_t offsets[] = { 0, 2, 2, 5 }, ids[] = { 1, 5, 0, 10, 998 };

static struct xg_bags three_bags(struct xg_table *table, enum xg_mode mode, float *out,
				 size_t stride)
{
	return (struct xg_bags){
		sizeof(struct xg_bags), table, mode, 3, offsets, ids, 5, out, stride
	};
}

static void look_up_tables_together(struct rank *rank)
{
	struct xg_table *wide = make_table(rank, 100), *narrow = make_table(rank, 3);
	float out[3][106];
	struct xg_bags lookups[] = {
		three_bags(wide, XG_MODE_SUM, &out[0][0], 106),
		three_bags(narrow, XG_MODE_MEAN, &out[0][100], 106),
		three_bags(narrow, XG_MODE_MAX, &out[0][103], 106),
	};

	check(!xg_lookup(rank->job, lookups, 3));
	for (int j = 0; j < 100; j++)
		check(out[0][j] == 6 + 2 * j && out[1][j] == 0 && out[2][j] == 1008 + 3 * j);
	for (int j = 0; j < 3; j++) {
		check(out[0][100 + j] == 3 + j && out[1][100 + j] == 0 &&
		      out[2][100 + j] == 336 + j);
		check(out[0][103 + j] == 5 + j && out[1][103 + j] == 0 &&
		      out[2][103 + j] == 998 + j);
	}
}

TEST(tables_in_one_call_keep_their_modes)
{
	run_job(look_up_tables_together);
}

static void look_up_in_the_background(struct rank *rank)
{
	enum {
		REQUESTS = 2000
	}; /* more bags than there are slots */
	struct xg_table *table = make_table(rank, 1);
	struct xg_stats stats = { .size = sizeof(stats) };
	struct xg_request *requests[REQUESTS];
	float out[REQUESTS][3];

	for (int i = 0; i < REQUESTS; i++) {
		struct xg_bags bags = three_bags(table, XG_MODE_SUM, out[i], 0);

		check(!xg_lookup_start(rank->job, &bags, 1, &requests[i]));
	}
	/* No rank waits inside the library here, so only their threads can do the work. */
	while (!xg_done(requests[REQUESTS - 1]))
		usleep(1000);
	for (int i = REQUESTS - 1; i >= 0; i--)
		check(!xg_wait(requests[i]) && out[i][0] == 6 && out[i][1] == 0 &&
		      out[i][2] == 1008);
	xg_get_stats(rank->job, &stats);
	check(stats.bags == 3UL * REQUESTS && stats.rows == 5UL * REQUESTS &&
	      !stats.proof_failures);
}

TEST(requests_finish_while_the_caller_is_away)
{
	run_job(look_up_in_the_background);
}

static void pass_bad_bags(struct rank *rank)
{
	float out[3] = { -1, -1, -1 };
	struct xg_bags good = three_bags(make_table(rank, 1), XG_MODE_SUM, out, 0), bad = good;

	bad.ids = (int64_t[]){ 1, 5, 0, ROWS, 3 };
	check_error(xg_lookup(rank->job, &bad, 1), -ERANGE, "bag 2 has id 1000");
	bad.ids = (int64_t[]){ 1, -1, 0, 2, 3 };
	check_error(xg_lookup(rank->job, (struct xg_bags[]){ good, bad }, 2), -ERANGE,
		    "lookup 1: bag 0 has id -1");
	bad = good;
	bad.offsets = (int64_t[]){ 1, 2, 2, 5 };
	check_error(xg_lookup(rank->job, &bad, 1), -EINVAL, "offsets[0] is 1");
	bad.offsets = (int64_t[]){ 0, 3, 2, 5 };
	check_error(xg_lookup(rank->job, &bad, 1), -EINVAL, "offsets[2] is 2");
	bad.offsets = (int64_t[]){ 0, 2, 2, 4 };
	check_error(xg_lookup(rank->job, &bad, 1), -EINVAL, "offsets[3], the last, is 4");
	bad = good;
	bad.size = 0;
	check_error(xg_lookup(rank->job, &bad, 1), -EINVAL, "size field");
	check(out[0] == -1 && out[1] == -1 && out[2] == -1);
	check(!xg_lookup(rank->job, &good, 1) && out[2] == 1008);
}

TEST(bad_bags_are_named_and_write_nothing)
{
	run_job(pass_bad_bags);
}

static void create_bad_tables(struct rank *rank)
{
	static float shard[8];
	struct xg_table_opts opts = { .size = sizeof(opts), .rows = 3, .dim = 2, .shard = shard };
	struct xg_table *table;

	opts.dim += rank->index == 2;
	check_error(xg_table_create(rank->job, &opts, &table), -EINVAL, "3 x 3 on rank 2");
	opts.dim = rank->index == 1 ? 0 : 2;
	check_error(xg_table_create(rank->job, &opts, &table), -EINVAL, "dim must be");
	opts.dim = 65;
	opts.rows = (1ULL << 31) + 1;
	check_error(xg_table_create(rank->job, &opts, &table), -EINVAL, "may have 2147483648 rows");
	look_up_tables_together(rank);
}

TEST(every_rank_hears_of_a_bad_table)
{
	run_job(create_bad_tables);
}

/* Untouched pages cost no memory. The sanitizers would take a minute to read them. */
#ifndef __SANITIZE_ADDRESS__
static void use_a_huge_table(struct rank *rank)
{
	const int64_t rows = (1LL << 31) / 4096 + RANKS, last[] = { rows - 1, rows - 2, rows - 3 };
	size_t cells = xg_shard_rows(rank->job, rows) * 4096;
	float *shard = mmap(NULL, cells * sizeof(float), PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	struct xg_table_opts opts = {
		.size = sizeof(opts), .rows = rows, .dim = 4096, .shard = shard
	};
	float out[4096];
	struct xg_bags bags = { sizeof(bags),	     NULL, XG_MODE_SUM, 1,
				(int64_t[]){ 0, 3 }, last, 3,		out };

	check(shard != MAP_FAILED);
	madvise(shard, cells * sizeof(float), MADV_HUGEPAGE);
	shard[cells - 1] = (float)(1 << rank->index);
	check(!xg_table_create(rank->job, &opts, &bags.table) && !xg_lookup(rank->job, &bags, 1));
	check(out[0] == 0 && out[4095] == 7);
}

TEST(a_table_of_more_than_2_to_the_31_cells)
{
	run_job(use_a_huge_table);
}
#endif

static void expect_the_end(struct rank *rank, int code, const char *cause)
{
	check_error(xg_leave(rank->job), code, cause);
	rank->job = NULL;
}

static void abort_on_rank_1(struct rank *rank)
{
	if (rank->index == 1) {
		xg_abort(rank->job, "100% out of disk");
		rank->job = NULL;
		return;
	}
	check_error(xg_barrier(rank->job), -ECONNABORTED, "rank 1 ended the job: 100% out of disk");
	expect_the_end(rank, -ECONNABORTED, "out of disk");
}

TEST(an_abort_reaches_every_rank)
{
	run_job(abort_on_rank_1);
}

static void compute_for_long(struct rank *rank)
{
	if (rank->index == 2)
		usleep(TIMEOUT_MS * 1200);
	check_error(xg_agree(rank->job, rank->index ? "mine" : NULL), -ECANCELED, "mine");
	if (rank->index == 2)
		usleep(TIMEOUT_MS * 2500);
	expect_the_end(rank, rank->index ? -ECONNABORTED : -ETIMEDOUT,
		       "rank 2 (127.0.0.3) did not reach a collective call");
}

TEST(a_busy_rank_is_waited_for_up_to_the_limit)
{
	wait_ms = 2 * TIMEOUT_MS;
	run_job(compute_for_long);
}

static void leave_too_soon(struct rank *rank)
{
	if (rank->index != 1)
		check(xg_barrier(rank->job));
	expect_the_end(rank, rank->index ? -ECONNABORTED : -EPROTO, "rank 1 is in xg_leave()");
}

TEST(ranks_in_different_calls_are_told)
{
	run_job(leave_too_soon);
}

TEST_HARNESS_MAIN
