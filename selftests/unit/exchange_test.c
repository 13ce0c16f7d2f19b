// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The all-to-all's openings, between engines that share a queue of frames and a simulated clock. */
#include <kselftest_harness.h>

#include "lib/collective/exchange.h"
#include "lib/control/life.h"

#define RANKS 3
#define QUEUE_FRAMES 1024
#define MOST_BYTES 40000

static struct engine *engines[RANKS];
static struct iovec offers[RANKS][RANKS], inboxes[RANKS][RANKS];
static char data[MOST_BYTES + 100];
static struct {
	int rank;
	size_t bytes;
	struct outgoing frame;
} queue[QUEUE_FRAMES];
static size_t queued, delivered, fetches, chunks_to_lose;

static void enqueue(void *context __attribute__((unused)), int rank, const void *payload,
		    size_t bytes)
{
	uint8_t opcode = ((const struct xg_header *)payload)->bth.opcode;

	fetches += opcode == XG_OP_FETCH;
	if (opcode == XG_OP_CHUNK && chunks_to_lose) {
		chunks_to_lose--;
		return;
	}
	queue[queued % QUEUE_FRAMES].rank = rank;
	queue[queued % QUEUE_FRAMES].bytes = bytes;
	memcpy(&queue[queued++ % QUEUE_FRAMES].frame, payload, bytes);
}

static void run_for(int milliseconds)
{
	while (milliseconds--) {
		for (int rank = 0; rank < RANKS; rank++) {
			engines[rank]->now += MS;
			engine_tick(engines[rank]);
		}
		for (; delivered < queued; delivered++)
			engine_receive(engines[queue[delivered % QUEUE_FRAMES].rank],
				       &queue[delivered % QUEUE_FRAMES].frame,
				       queue[delivered % QUEUE_FRAMES].bytes);
	}
}

static void join(void)
{
	static const union endpoint addresses[RANKS];

	for (size_t i = 0; i < sizeof(data); i++)
		data[i] = (char)xg_mix(i);
	for (int rank = 0; rank < RANKS; rank++)
		engines[rank] = engine_new(&(struct engine_config){ .rank = rank,
								    .size = RANKS,
								    .mtu = 1500,
								    .seed = rank + 1,
								    .timeout = SECOND,
								    .wait_limit = SECOND,
								    .addresses = addresses,
								    .send = enqueue },
					   SECOND);
	run_for(1);
}

static void meet(void)
{
	for (int rank = 0; rank < RANKS; rank++)
		life_call(engines[rank]->life, CALL_AGREE, &(struct life_data){});
	run_for(1);
}

/* Each rank's frames arrive before the next rank has made its offer. Rank 0 has none to give. */
static void offer(size_t bytes, size_t variant)
{
	for (size_t from = 0; from < RANKS; from++) {
		for (size_t to = 0; to < RANKS; to++)
			offers[from][to] = (struct iovec){ data + variant + from * RANKS + to,
							   from ? bytes : 0 };
		exchange_offer(engines[from]->exchange, offers[from], false);
		run_for(1);
	}
	meet();
}

static bool completes_within(int milliseconds)
{
	bool right = true;

	for (int rank = 0; rank < RANKS; rank++)
		exchange_start(engines[rank]->exchange, inboxes[rank]);
	run_for(milliseconds);
	for (int to = 0; to < RANKS; to++) {
		right &= exchange_done(engines[to]->exchange);
		for (int from = 0; from < RANKS; from++) {
			const struct iovec *got = &inboxes[to][from], *sent = &offers[from][to];

			right = right && got->iov_len == sent->iov_len &&
				!memcmp(got->iov_base, sent->iov_base, sent->iov_len);
			free(got->iov_base);
		}
		engine_free(engines[to]);
	}
	return right;
}

TEST(a_small_exchange_needs_no_fetch)
{
	join();
	offer(5000, 0);
	EXPECT_TRUE(completes_within(1));
	EXPECT_EQ(0U, fetches);
}

TEST(the_rest_is_fetched)
{
	join();
	offer(MOST_BYTES, 0);
	EXPECT_TRUE(completes_within(5));
}

TEST(lost_openings_are_fetched)
{
	join();
	chunks_to_lose = 7;
	offer(5000, 0);
	EXPECT_TRUE(completes_within(100));
	EXPECT_LT(0U, fetches);
}

TEST(a_withdrawn_offer_never_stands_in_for_the_next)
{
	join();
	offer(1000, 0);
	for (int rank = 0; rank < RANKS; rank++)
		exchange_withdraw(engines[rank]->exchange);
	chunks_to_lose = (size_t)RANKS * (RANKS - 1);
	offer(1000, 50);
	EXPECT_TRUE(completes_within(100));
}

TEST_HARNESS_MAIN
