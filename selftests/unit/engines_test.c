// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Joining, meetings and messages, between engines that share a queue of frames and a clock. */
#include <kselftest_harness.h>

#include "lib/collective/collectives.h"
#include "seeded.h"
#include "simulated_rank.h"

#define MOST_RANKS 300
#define EXCHANGE_RANKS 3
#define MOST_BYTES 400000
#define TIMEOUT SECOND

struct queued {
	STAILQ_ENTRY(queued) link;
	size_t bytes;
	struct outgoing frame;
};

static STAILQ_HEAD(, queued) queue = STAILQ_HEAD_INITIALIZER(queue);
static struct simulated_rank ranks[MOST_RANKS];
static int size;
static uint64_t now = SECOND, random_state;
static size_t sent[256], received[MOST_RANKS]; /* frames, by opcode and by rank */

/* What goes wrong. */
static double loss;
static size_t chunks_to_lose, longest_frame = SIZE_MAX;
static int stopped = -1;

static void enqueue(struct wire *wire, const struct outgoing *frame, size_t bytes,
		    uint32_t gso_frames)
{
	struct queued *queued;

	sent[frame->header.bth.opcode]++;
	if (frame->header.bth.opcode == XG_OP_CHUNK && bytes > 1000 && chunks_to_lose) {
		chunks_to_lose--;
		return;
	}
	if (bytes > longest_frame || seeded_chance(&random_state, loss))
		return;
	queued = malloc(sizeof(*queued));
	queued->bytes = bytes;
	memcpy(&queued->frame, frame, bytes);
	STAILQ_INSERT_TAIL(&queue, queued, link);
}

static bool is_running(int rank)
{
	return ranks[rank].engine && rank != stopped;
}

static void deliver(void)
{
	struct queued *queued;

	while ((queued = STAILQ_FIRST(&queue))) {
		int rank = (int)ntohl(queued->frame.header.bth.dest_qp);

		STAILQ_REMOVE_HEAD(&queue, link);
		if (is_running(rank)) {
			received[rank]++;
			ranks[rank].engine->workers->channel.now = now;
			worker_receive(ranks[rank].engine->workers, &queued->frame, queued->bytes,
				       false);
			simulated_tick(&ranks[rank], now);
		}
		free(queued);
	}
}

/* Frames take no time, so only timers move the clock. */
static void run_for(uint64_t duration)
{
	for (uint64_t end = now + duration, next; now <= end; now = max(min(next, end), now + US)) {
		for (int rank = 0; rank < size; rank++)
			if (is_running(rank) && ranks[rank].tick_at <= now)
				simulated_tick(&ranks[rank], now);
		deliver();
		next = NEVER;
		for (int rank = 0; rank < size; rank++)
			next = min(next, is_running(rank) ? ranks[rank].tick_at : NEVER);
	}
}

static void configure(int count)
{
	static const union endpoint addresses[MOST_RANKS];

	size = count;
	for (int rank = 0; rank < size; rank++) {
		ranks[rank].wire.send = enqueue;
		ranks[rank].config = (struct job_config){ .rank = rank,
							  .size = size,
							  .mtu = 1500,
							  .seed = rank + 1,
							  .timeout = TIMEOUT,
							  .wait_limit = 60 * SECOND,
							  .join_limit = 3600 * SECOND,
							  .first_round = UINT32_MAX - 2,
							  .buffer_frames = 140,
							  .addresses = addresses };
	}
}

static void start_ranks(int first, int end)
{
	for (int rank = first; rank < end; rank++)
		simulated_start(&ranks[rank], now);
}

static void join(int count)
{
	configure(count);
	start_ranks(0, count);
	run_for(MS);
}

static void enter_barrier(int rank, const char *failure)
{
	simulated_call(&ranks[rank], NULL, barrier_new(failure), now);
}

static bool all_return(int result, const char *text)
{
	for (int rank = 0; rank < size; rank++)
		if (ranks[rank].op || ranks[rank].result != result ||
		    !strstr(ranks[rank].error, text))
			return false;
	return true;
}

static bool has_failed(int rank, const char *text)
{
	const struct channel *channel = &ranks[rank].engine->workers->channel;

	return channel->failure && strstr(channel->cause, text);
}

static bool awaits(int rank, const char *text)
{
	struct rank_set awaited = {};

	worker_list_awaited(ranks[rank].engine->workers, NULL, &awaited);
	return !strcmp(rank_set_text(&awaited).text, text);
}

static char data[MOST_BYTES + 100], inboxes[EXCHANGE_RANKS][EXCHANGE_RANKS][MOST_BYTES];
static struct iovec sends[EXCHANGE_RANKS][EXCHANGE_RANKS], receives[EXCHANGE_RANKS][EXCHANGE_RANKS];

/* Each rank's frames arrive before the next rank has made its call. Rank 0 has nothing to give. */
static void start_exchange(size_t bytes, size_t variant, size_t wrong_bytes)
{
	for (size_t i = 0; i < sizeof(data); i++)
		data[i] = (char)xg_mix(i);
	for (size_t own = 0; own < EXCHANGE_RANKS; own++) {
		for (size_t peer = 0; peer < EXCHANGE_RANKS; peer++) {
			sends[own][peer] =
				(struct iovec){ data + variant + own * EXCHANGE_RANKS + peer,
						own ? bytes : 0 };
			receives[own][peer] = (struct iovec){ inboxes[own][peer],
							      peer ? bytes + wrong_bytes : 0 };
		}
		simulated_call(&ranks[own], "", alltoall_new(sends[own], receives[own]), now);
		deliver();
	}
}

static bool exchanged_within(uint64_t duration)
{
	run_for(duration);
	for (int to = 0; to < EXCHANGE_RANKS; to++)
		for (int from = 0; from < EXCHANGE_RANKS; from++)
			if (memcmp(inboxes[to][from], sends[from][to].iov_base,
				   sends[from][to].iov_len) != 0)
				return false;
	return all_return(0, "");
}

FIXTURE(job){};

FIXTURE_SETUP(job)
{
}

FIXTURE_TEARDOWN(job)
{
	for (int rank = 0; rank < size; rank++)
		simulated_stop(&ranks[rank]);
	deliver();
}

TEST_F(job, a_small_exchange_needs_no_fetch)
{
	join(EXCHANGE_RANKS);
	start_exchange(5000, 0, 0);
	EXPECT_TRUE(exchanged_within(0));
	EXPECT_EQ(0U, sent[XG_OP_FETCH]);
}

TEST_F(job, the_rest_is_fetched)
{
	join(EXCHANGE_RANKS);
	start_exchange(MOST_BYTES, 0, 0);
	EXPECT_TRUE(exchanged_within(0));
	EXPECT_LT(0U, sent[XG_OP_FETCH]);
}

TEST_F(job, lost_openings_are_fetched)
{
	join(EXCHANGE_RANKS);
	chunks_to_lose = 7;
	start_exchange(5000, 0, 0);
	EXPECT_TRUE(exchanged_within(100 * MS));
	EXPECT_LT(0U, sent[XG_OP_FETCH]);
}

TEST_F(job, a_refused_offer_never_stands_in_for_the_next)
{
	join(EXCHANGE_RANKS);
	start_exchange(1000, 0, 1);
	ASSERT_TRUE(all_return(-EINVAL, "disagree on the lengths"));
	chunks_to_lose = 4;
	start_exchange(1000, 50, 0);
	EXPECT_TRUE(exchanged_within(100 * MS));
}

TEST_F(job, rounds_wrap_under_heavy_loss)
{
	join(EXCHANGE_RANKS);
	loss = 0.3;
	for (size_t call = 0; call < 8; call++) {
		start_exchange(call * call * 2000, call, 0);
		ASSERT_TRUE(exchanged_within(60 * SECOND));
	}
	EXPECT_GT(mailbox_round(ranks[0].engine->workers->mailbox), UINT32_MAX);
}

TEST_F(job, a_path_that_drops_large_frames_is_named)
{
	join(EXCHANGE_RANKS);
	longest_frame = 1400;
	start_exchange(5000, 0, 0);
	run_for(2 * TIMEOUT);
	for (int rank = 0; rank < size; rank++)
		EXPECT_TRUE(has_failed(rank, "an MTU of at least 1500"));
}

TEST_F(job, no_rank_is_the_hub_of_a_large_job)
{
	static int32_t sums[MOST_RANKS];

	join(MOST_RANKS);
	memset(received, 0, sizeof(received));
	for (int rank = 0; rank < size; rank++) {
		sums[rank] = rank;
		simulated_call(&ranks[rank], "",
			       allreduce_new(&sums[rank], &sums[rank], 1, XG_INT32), now);
	}
	run_for(0);
	EXPECT_TRUE(all_return(0, ""));
	for (int rank = 0; rank < size; rank++) {
		EXPECT_EQ(size * (size - 1) / 2, sums[rank]);
		EXPECT_LE(received[rank], MEETING_CHILDREN + 1);
	}
}

TEST_F(job, the_lowest_rank_of_a_deep_tree_has_the_word)
{
	join(MOST_RANKS);
	loss = 0.05;
	/* Rank 290 reports through rank 1, and rank 40 through rank 2. */
	for (int rank = 0; rank < size; rank++)
		enter_barrier(rank, rank == 290 ? "high" : rank == 40 ? "low" : NULL);
	run_for(5 * SECOND);
	EXPECT_TRUE(all_return(-ECANCELED, "low"));
	for (int rank = 0; rank < size; rank++)
		simulated_call(&ranks[rank], NULL, leave_new(), now);
	run_for(5 * SECOND);
	EXPECT_TRUE(all_return(0, ""));
}

TEST_F(job, every_rank_finds_out_who_is_late)
{
	join(40);
	for (int rank = 0; rank < size; rank++)
		if (rank != 20 && rank != 39)
			enter_barrier(rank, NULL);
	run_for(10 * TIMEOUT);
	tree_call_roll(ranks[7].engine->tree);
	run_for(SECOND);
	EXPECT_TRUE(awaits(7, "ranks 20 and 39"));
	enter_barrier(20, NULL);
	run_for(60 * SECOND);
	for (int rank = 0; rank < size; rank++)
		EXPECT_TRUE(has_failed(rank, "rank 39 (0.0.0.0) did not reach a collective call"));
}

TEST_F(job, a_pause_of_its_own_makes_no_peer_silent)
{
	join(EXCHANGE_RANKS);
	enter_barrier(0, NULL);
	enter_barrier(1, NULL);
	/* The probes that are under way when the whole job stops are never answered. */
	loss = 1;
	run_for(TIMEOUT / 4);
	now += 7200 * SECOND;
	run_for(TIMEOUT / 4);
	loss = 0;
	enter_barrier(2, NULL);
	run_for(TIMEOUT);
	EXPECT_TRUE(all_return(0, ""));
}

TEST_F(job, a_silent_rank_is_named)
{
	join(40);
	stopped = 33;
	for (int rank = 0; rank < size; rank++)
		if (rank != stopped)
			enter_barrier(rank, NULL);
	run_for(2 * TIMEOUT);
	for (int rank = 0; rank < size; rank++)
		EXPECT_TRUE(rank == stopped ||
			    has_failed(rank, "rank 33 (0.0.0.0) has been silent"));
}

TEST_F(job, ranks_that_start_minutes_late_join)
{
	configure(4);
	start_ranks(1, 3);
	run_for(300 * SECOND);
	EXPECT_TRUE(awaits(1, "rank 0"));
	start_ranks(0, 1);
	run_for(300 * SECOND);
	EXPECT_TRUE(awaits(0, "rank 3") && awaits(2, "rank 3"));
	start_ranks(3, 4);
	run_for(MS);
	for (int rank = 0; rank < size; rank++)
		enter_barrier(rank, NULL);
	run_for(MS);
	EXPECT_TRUE(all_return(0, ""));
}

TEST_F(job, a_rank_that_dies_while_another_is_late_is_named)
{
	configure(3);
	start_ranks(0, 2);
	run_for(SECOND);
	stopped = 1;
	run_for(2 * TIMEOUT);
	EXPECT_TRUE(has_failed(0, "rank 1 (0.0.0.0) has been silent"));
}

/* Rank 2 starts after the refusal, and still hears of it. */
static bool is_refused(const char *text)
{
	bool refused = true;

	start_ranks(0, 2);
	run_for(TIMEOUT / 2);
	refused &= !membership_ended(ranks[0].engine->membership);
	start_ranks(2, 3);
	run_for(TIMEOUT / 4);
	for (int rank = 0; rank < size; rank++) {
		refused &=
			has_failed(rank, text) && membership_ended(ranks[rank].engine->membership);
		simulated_stop(&ranks[rank]);
	}
	configure(3);
	return refused;
}

TEST_F(job, ranks_whose_settings_differ_are_refused)
{
	configure(3);
	ranks[1].config.mtu = 1400;
	EXPECT_TRUE(is_refused("mtu is 1400 for rank 1, but 1500 for rank 0"));
	ranks[1].config.size = 2;
	EXPECT_TRUE(is_refused("number of ranks is 2 for rank 1, but 3 for rank 0"));
	ranks[1].config.fabric_digest = 1;
	EXPECT_TRUE(is_refused("different hosts or addresses"));
	ranks[1].config.pkey = 9;
	EXPECT_TRUE(is_refused("key is 9 for rank 1, but 0 for rank 0"));
}

TEST_HARNESS_MAIN
