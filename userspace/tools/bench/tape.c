// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The frames of each scenario, and what they should do to a switch's counters. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "bench.h"
#include "xg_vector.h"

#define DRAWS_PER_ROW 4 /* in a lap of hits, so that it touches nearly all rows */
#define MAX_HIT_FRAMES 16384
#define DISCARD_PORT 9

/* Passes over the slots alternate between two generations, each newer than the other. */
#define GENERATION_STEP 0x8000

struct recorder {
	const struct bench_options *options;
	enum scenario scenario;
	struct run run;
	int rank;
	uint32_t first_slot;
	uint64_t random;
	uint32_t next_row;
	struct tape tape;
};

uint32_t tape_record_bytes(const struct bench_options *options)
{
	return xg_record_bytes(howmany(options->dim, 2)) + sizeof(uint32_t);
}

static uint64_t draw(struct recorder *recorder)
{
	return xg_mix(++recorder->random);
}

static size_t body_bytes(const struct recorder *recorder)
{
	return xg_body_limit(recorder->options->frame_bytes);
}

static size_t items_per_frame(const struct recorder *recorder)
{
	return plain_items_in(body_bytes(recorder));
}

static void record(struct recorder *recorder, struct packet frame, enum xg_counter counter)
{
	struct tape *tape = &recorder->tape;

	if (powerof2(tape->count))
		tape->frames = bench_need(
			reallocarray(tape->frames, MAX(2 * tape->count, 1), sizeof(frame)));
	tape->frames[tape->count++] = frame;
	tape->bytes += frame.bytes;
	tape->expected.value[counter]++;
}

/* Hits follow the distribution that was asked for. Other scenarios scan. */
static uint32_t next_row(struct recorder *recorder)
{
	double fraction = ldexp(draw(recorder) >> 11, -53);
	uint64_t rows = recorder->options->rows;

	if (recorder->scenario != SCENARIO_HIT)
		return recorder->next_row++;
	if (recorder->options->ids == ROWS_ZIPF)
		return MIN((uint64_t)pow(rows + 1, fraction), rows) - 1;
	return fraction * rows;
}

/* Asks for a bag in each of the first slots, and leaves the items in items. */
static void record_requests(struct recorder *recorder, struct plain_item *items, uint32_t slots,
			    uint32_t bag, uint16_t generation)
{
	uint32_t count = slots * bag, step = items_per_frame(recorder) / bag * bag;
	enum xg_counter outcome =
		recorder->scenario == SCENARIO_HIT ? XG_COUNT_CACHE_HITS : XG_COUNT_CACHE_MISSES;

	for (uint32_t i = 0; i < count; i++)
		items[i] = (struct plain_item){ .row = next_row(recorder),
						.slot = recorder->first_slot + i / bag,
						.generation = generation,
						.total = bag };
	for (uint32_t first = 0; first < count; first += step) {
		struct route route = { recorder->rank, BENCH_OWNER,
				       .sequence = recorder->tape.count };

		record(recorder,
		       make_request(&recorder->run, route, items + first, MIN(step, count - first)),
		       XG_COUNT_REQUESTS);
	}
	recorder->tape.rows += count;
	recorder->tape.expected.value[outcome] += count;
}

/* The row's own random bits decide whether it is one of the few, or the many, that differ. */
static float draw_cell(struct recorder *recorder, int column, uint64_t row_bits)
{
	float cell = ldexpf((float)(int64_t)draw(recorder), -63);
	uint64_t bits = draw(recorder);

	switch (recorder->options->cells) {
	case CELLS_SPARSE:
		return bits % 2 ? cell : 0;
	case CELLS_DEAD_COLUMNS:
		return column % 16 || row_bits % 16 == 0 ? cell : ldexpf(cell, -40);
	case CELLS_DECAYED:
		/* Half of the rows have shrunk, by up to 2^-140, and unevenly. */
		return row_bits % 2 ? cell : ldexpf(cell, -(int)(row_bits / 2 % 120 + bits % 20));
	default:
		return cell;
	}
}

static void draw_cells(struct recorder *recorder, struct xg_vector *vector)
{
	uint64_t row_bits = draw(recorder);

	vector->head.flags =
		recorder->options->precision == XG_PRECISION_FIXED ? 0 : XG_RECORD_FLOATS;
	for (int lane = 0; lane < 2 * vector->head.words; lane++) {
		float cell = draw_cell(recorder, lane, row_bits);

		memcpy(&vector->lanes[lane], &cell, sizeof(cell));
	}
}

static struct xg_vector answer_item(struct recorder *recorder, const struct plain_item *item)
{
	struct xg_vector vector;

	vector.head = (struct xg_record){
		.proof = xg_row_proof(recorder->run.key, item->row),
		.slot = item->slot,
		.fill = recorder->scenario == SCENARIO_FILL,
		.generation = item->generation,
		.count = 1,
		.words = recorder->run.words,
	};
	draw_cells(recorder, &vector);
	*xg_record_address(&vector.head) = item->row;
	return vector;
}

/* A vector for each item, in the order that a bag's owners would give: a slot's are far apart. */
static void record_responses(struct recorder *recorder, const struct plain_item *items,
			     uint32_t slots, uint32_t bag)
{
	uint32_t count = slots * bag, made = 0;
	uint32_t step = body_bytes(recorder) / tape_record_bytes(recorder->options);
	struct xg_vector *records = bench_need(calloc(step, sizeof(*records)));
	struct route route = { .from = BENCH_OWNER, .to = recorder->rank };

	for (uint32_t i = 0; i <= count; i++) {
		if (i < count)
			records[made++] =
				answer_item(recorder, &items[i % slots * bag + i / slots]);
		else
			records[made++].head = (struct xg_record){ .kind = XG_RECORD_ACK };
		if (made < step && i < count)
			continue;
		record(recorder, make_response(&recorder->run, route, records, made),
		       XG_COUNT_RESPONSES);
		made = 0;
	}
	free(records);
}

/* A slot's only miss fills a line at once. The generations lie between those of the hits. */
static void record_fills(struct recorder *recorder)
{
	uint64_t rows = recorder->options->rows;
	struct plain_item items[BENCH_SLOTS];

	for (uint64_t pass = 0; pass * BENCH_SLOTS < rows; pass++) {
		uint32_t slots = MIN(BENCH_SLOTS, rows - pass * BENCH_SLOTS);

		record_requests(recorder, items, slots, 1,
				pass * GENERATION_STEP + GENERATION_STEP / 2);
		record_responses(recorder, items, slots, 1);
	}
}

static void record_bags(struct recorder *recorder)
{
	uint32_t bag = recorder->options->bag;
	struct plain_item *items = bench_need(calloc((size_t)BENCH_SLOTS * bag, sizeof(*items)));
	struct tape *tape = &recorder->tape;

	do {
		for (int generation = 0; generation <= GENERATION_STEP;
		     generation += GENERATION_STEP) {
			record_requests(recorder, items, BENCH_SLOTS, bag, generation);
			if (recorder->scenario == SCENARIO_REDUCE)
				record_responses(recorder, items, BENCH_SLOTS, bag);
		}
	} while (recorder->scenario == SCENARIO_HIT && tape->count < MAX_HIT_FRAMES &&
		 tape->rows < DRAWS_PER_ROW * recorder->options->rows);
	if (recorder->scenario != SCENARIO_MISS)
		tape->expected.value[XG_COUNT_VECTORS_MERGED] = tape->rows / bag * (bag - 1);
	tape->rekeyed = recorder->scenario != SCENARIO_HIT;
	free(items);
}

/* A retry, which no table sees. With another port it is someone else's traffic. */
static void record_bypass(struct recorder *recorder)
{
	static const struct plain_item items[XG_MAX_ITEMS];
	struct route route = { recorder->rank, BENCH_OWNER, .flags = XG_FLAG_BYPASS };
	struct packet frame = make_request(&recorder->run, route, items, items_per_frame(recorder));
	bool foreign = recorder->scenario == SCENARIO_PASS;

	if (foreign) {
		packet_udp(&frame)->dest = htons(DISCARD_PORT);
		packet_fix_lengths(&frame);
	}
	record(recorder, frame, foreign ? XG_COUNT_PASSED : XG_COUNT_FORWARDED);
}

struct tape tape_make(const struct bench *bench, enum scenario scenario, int thread)
{
	struct recorder recorder = {
		.options = &bench->options,
		.scenario = scenario,
		.run = { .fabric = bench->fabric,
			 .nonce = bench->nonce,
			 .key = xg_mix(bench->nonce) << 32,
			 .words = howmany(bench->options.dim, 2) },
		.rank = bench->options.one_requester ? 1 : thread + 1,
		.first_slot = bench->options.one_requester ? thread * BENCH_SLOTS : 0,
		.random = (uint64_t)thread << 32,
		.next_row = (uint32_t)thread << 24,
	};

	recorder.run.base = scenario == SCENARIO_HIT ? 0 : recorder.next_row;
	if (scenario == SCENARIO_FILL)
		record_fills(&recorder);
	else if (scenario == SCENARIO_PASS || scenario == SCENARIO_FORWARD)
		record_bypass(&recorder);
	else
		record_bags(&recorder);
	return recorder.tape;
}
