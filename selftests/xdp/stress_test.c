// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Two CPUs at once in one switch, on a few contested cache lines. Every sum is checked. */
#include <kselftest_harness.h>
#include <pthread.h>
#include <sched.h>

#include "check.h"

#define WORKERS 2
#define ROUNDS (getenv("XG_VM_KERNEL") ? 400 : 2000) /* an emulator is slow */
#define SLOTS 24
#define ROWS_EACH 6 /* that a worker adds to a slot */
#define HOT_ROWS 12 /* for a cache of 8 */
#define ROUNDS_A_VERSION 16

/* What one requester is owed in a round, and what it has been sent. */
struct ledger {
	int rank;
	int workers;
	pthread_mutex_t mutex;
	pthread_barrier_t barrier;
	struct xg_vector expected[SLOTS];
	struct xg_vector received[SLOTS];
	int faults;
	uint64_t short_sums; /* a line changed under the switch's read, and it dropped the entry */
};

struct worker {
	pthread_t thread;
	int cpu;
	int owner;
	unsigned int seed;
	struct ledger *ledger;
	struct run run;
	uint16_t generation;
};

static void receive(struct worker *worker, const struct packet *response)
{
	struct ledger *ledger = worker->ledger;
	struct xg_vector record;
	size_t offset = 0;

	pthread_mutex_lock(&ledger->mutex);
	while (next_record(response, &offset, &record)) {
		if (record.head.kind == XG_RECORD_ACK)
			continue;
		ledger->faults += record.head.generation != worker->generation;
		/* A host would fetch this row again. */
		if (record.head.kind == XG_RECORD_NACK)
			record = lone_record(&worker->run, record.head.slot,
					     *xg_record_address(&record.head), 0);
		add_record(&ledger->received[record.head.slot % SLOTS], &record);
	}
	ledger->faults += offset != packet_body_bytes(response) || !packet_intact(response) ||
			  response->port != ledger->rank;
	pthread_mutex_unlock(&ledger->mutex);
}

static void send_frame(void *context, const struct packet *packet)
{
	struct worker *worker = context;
	struct rig_output out;

	rig_run(sw, packet, &out);
	for (int i = 0; i < out.count; i++) {
		if (packet_header(&out.packets[i])->bth.opcode == XG_OP_GET_REDUCE)
			answer_request(&worker->run, &out.packets[i], send_frame, worker);
		else
			receive(worker, &out.packets[i]);
	}
}

static struct packet draw_request(struct worker *worker, uint32_t round)
{
	struct plain_item items[SLOTS * ROWS_EACH];
	struct ledger *ledger = worker->ledger;

	pthread_mutex_lock(&ledger->mutex);
	for (size_t i = 0; i < ARRAY_SIZE(items); i++) {
		struct xg_vector row;

		/* The hot rows drift, so lines keep changing hands. */
		items[i] = (struct plain_item){ .row = round + rand_r(&worker->seed) % HOT_ROWS,
						.slot = i / ROWS_EACH,
						.generation = worker->generation,
						.total = ROWS_EACH * ledger->workers };
		row = lone_record(&worker->run, items[i].slot, items[i].row, 0);
		add_record(&ledger->expected[items[i].slot], &row);
	}
	pthread_mutex_unlock(&ledger->mutex);
	return make_request(&worker->run,
			    ROUTE(ledger->rank, worker->owner, round * WORKERS + worker->owner),
			    items, ARRAY_SIZE(items));
}

static void settle(struct ledger *ledger)
{
	for (int slot = 0; slot < SLOTS; slot++) {
		struct xg_vector *expected = &ledger->expected[slot],
				 *got = &ledger->received[slot];

		if (got->head.count < expected->head.count) {
			ledger->short_sums++;
			ledger->faults += !lanes_match_proof(got);
		} else {
			ledger->faults += got->head.proof != expected->head.proof ||
					  got->head.count != expected->head.count ||
					  memcmp(got->lanes, expected->lanes, sizeof(got->lanes));
		}
		*expected = *got = (struct xg_vector){};
	}
}

static void *work(void *context)
{
	struct worker *worker = context;
	struct ledger *ledger = worker->ledger;

	rig_pin(worker->cpu);
	for (uint32_t round = 0; round < ROUNDS; round++) {
		struct packet request;

		worker->generation = round;
		worker->run.key = xg_mix(round / ROUNDS_A_VERSION);
		request = draw_request(worker, round);
		pthread_barrier_wait(&ledger->barrier);
		send_frame(worker, &request);
		if (pthread_barrier_wait(&ledger->barrier))
			settle(ledger);
		pthread_barrier_wait(&ledger->barrier);
	}
	return NULL;
}

FRAME_FIXTURE(stress)

/* The workers are split evenly among the requesters, which are ranks 0 and up. */
static void run_workers(struct __test_metadata *_metadata, int requesters)
{
	struct ledger ledgers[WORKERS];
	struct worker workers[WORKERS];
	uint64_t short_sums = 0, unmerged;
	cpu_set_t allowed;

	ASSERT_EQ(0, sched_getaffinity(0, sizeof(allowed), &allowed));
	if (CPU_COUNT(&allowed) < WORKERS)
		SKIP(return, "needs two CPUs");
	for (int rank = 0; rank < requesters; rank++) {
		ledgers[rank] =
			(struct ledger){ rank, WORKERS / requesters, PTHREAD_MUTEX_INITIALIZER };
		pthread_barrier_init(&ledgers[rank].barrier, NULL, ledgers[rank].workers);
	}
	for (int i = 0, cpu = 0; i < WORKERS; i++, cpu++) {
		while (!CPU_ISSET(cpu, &allowed))
			cpu++;
		workers[i] = (struct worker){ .cpu = cpu,
					      .owner = 2 + i,
					      .seed = i,
					      .ledger = &ledgers[i % requesters],
					      .run = run };
		ASSERT_EQ(0, pthread_create(&workers[i].thread, NULL, work, &workers[i]));
	}
	for (int i = 0; i < WORKERS; i++)
		pthread_join(workers[i].thread, NULL);
	for (int rank = 0; rank < requesters; rank++) {
		short_sums += ledgers[rank].short_sums;
		EXPECT_EQ(0, ledgers[rank].faults);
		EXPECT_EQ(0, requester_state(rank)->open_entries);
		EXPECT_EQ(0, requester_state(rank)->parked_requests);
	}
	EXPECT_EQ(0, total_drops());
	/* That takes a CPU stalled in mid-row, as an emulator's sometimes is. */
	EXPECT_COUNT(ENTRIES_ABANDONED, short_sums);
	EXPECT_LE(short_sums, ROUNDS * SLOTS / 200);
	unmerged = rig_count(sw, 0, XG_COUNT_VECTORS_UNMERGED);
	EXPECT_LE(unmerged, short_sums * ROWS_EACH);
	/* One for each bag, unless all of its rows waited in vain. */
	EXPECT_LE(rig_count(sw, 0, XG_COUNT_VECTORS_EMITTED),
		  (uint64_t)requesters * ROUNDS * SLOTS + unmerged);
	EXPECT_GT(rig_count(sw, 0, XG_COUNT_CACHE_HITS), ROUNDS * SLOTS);
	EXPECT_GT(rig_count(sw, 0, XG_COUNT_CACHE_EVICTIONS), ROUNDS / 10);
}

TEST_F_TIMEOUT(stress, shared_entries, 200)
{
	run_workers(_metadata, 1);
}

TEST_F_TIMEOUT(stress, hot_lines, 200)
{
	run_workers(_metadata, WORKERS);
}

FRAME_TEST_MAIN(STAR("cache_lines = 9"))
