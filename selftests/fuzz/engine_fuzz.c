// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Frames that reach a rank with a lookup and an all-to-all in flight. The input is a series of
 * frames, each a head that the target completes and checksums, and a body.
 */
#include <stdlib.h>
#include <string.h>

#include "lib/collective/exchange.h"
#include "lib/control/life.h"
#include "lib/lookup/requester.h"

#define RANKS 3
#define ROWS 12
#define DIM 66
#define NONCE 7

struct step {
	uint8_t opcode;
	uint8_t flags;
	uint8_t source;
	uint8_t words;	/* of the body */
	uint8_t pause;	/* milliseconds after it, squared */
	uint8_t repair; /* bit 0: give it the right key or proof; bit 1: start a barrier */
};

static void check_output(void *context, int rank, const void *payload, size_t bytes)
{
	const struct xg_header *header = payload;

	if (rank < 0 || rank >= RANKS || rank == header->source || bytes % 4 ||
	    bytes > xg_body_limit(XG_MIN_MTU) + XG_FRAME_OVERHEAD)
		abort();
}

static void deliver(void *engine, int rank, const void *payload, size_t bytes)
{
	/* A buffer of the exact size lets the sanitizer see any read past it. */
	void *copy = malloc(bytes);

	if (copy)
		engine_receive(engine, memcpy(copy, payload, bytes), bytes);
	free(copy);
}

/* No fuzzer would find a 64-bit hash. */
static void repair(const struct engine *engine, struct outgoing *frame)
{
	struct xg_record *record = (struct xg_record *)frame->body;
	struct xg_arrival *arrival = (struct xg_arrival *)frame->body;

	if (frame->header.bth.opcode == XG_OP_GET_REDUCE)
		memcpy(frame->body, &engine->tables[0]->keys[frame->body[10] % POOL_COUNT],
		       sizeof(uint64_t));
	else if (frame->header.bth.opcode == XG_OP_ARRIVE)
		arrival->proof = xg_arrival_proof(NONCE, arrival->round, frame->header.source);
	else if (record->kind == XG_RECORD_NACK)
		record->proof = xg_row_proof(engine->tables[0]->keys[XG_POOL_SUM], record->row);
	else
		record->proof = engine->requester->slots[record->slot % XG_SLOTS].proof_due;
}

static void send_step(struct engine *engine, const struct step *step, const uint8_t *body,
		      size_t bytes)
{
	static struct engine sender;
	struct outgoing frame = {};

	sender.config =
		(struct engine_config){ .rank = step->source, .send = deliver, .context = engine };
	sender.nonce = NONCE;
	frame_begin(&sender, &frame, step->opcode, engine->config.rank, step->flags);
	memcpy(frame.body, body, bytes);
	if (step->repair & 1)
		repair(engine, &frame);
	frame_send(&sender, &frame, bytes / 4 * 4);
	if (step->repair & 2 && !life_busy(engine->life))
		life_call(engine->life, CALL_AGREE, &(struct life_data){});
	engine->now += MS * step->pause * step->pause;
	engine_tick(engine);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const int64_t offsets[] = { 0, 1, 3, 8 }, ids[] = { 2, 0, 5, 1, 2, 2, 3, 11 };
	static const union endpoint addresses[RANKS];
	static float shard[ROWS / RANKS * DIM];
	struct engine_config config = {
		.rank = size % 2,
		.size = RANKS,
		.mtu = XG_MIN_MTU,
		.timeout = 10 * SECOND,
		.wait_limit = 60 * SECOND,
		.addresses = addresses,
		.send = check_output,
	};
	struct xg_table_opts opts = { .rows = ROWS, .dim = DIM, .shard = shard };
	struct engine *engine = engine_new(&config, SECOND);
	static char sent[1200], received[RANKS][sizeof(sent)];
	struct iovec send[RANKS] = { { sent, 700 }, { sent, 700 }, { sent, sizeof(sent) } };
	struct iovec receive[RANKS] = { { received[0], 700 },
					{ received[1], 700 },
					{ received[2], 5 } };
	float out[3 * DIM];
	struct xg_bags bags = {
		sizeof(bags),
		table_new(&opts, ROWS / RANKS, 0, NONCE),
		size / 2 % 3,
		3,
		offsets,
		ids,
		8,
		out,
	};
	struct xg_request *request;

	engine->nonce = NONCE;
	engine_add_table(engine, bags.table);
	if (request_prepare(engine, &bags, 1, &request))
		abort();
	requester_submit(engine->requester, request);
	exchange_offer(engine->exchange, send, true);
	exchange_start(engine->exchange, receive);
	engine_tick(engine);
	deliver(engine, 0, data, size);
	while (size >= sizeof(struct step)) {
		const struct step *step = (const struct step *)data;
		size_t bytes = earlier(step->words * 4UL, size - sizeof(*step));

		send_step(engine, step, data + sizeof(*step), bytes);
		data += sizeof(*step) + bytes;
		size -= sizeof(*step) + bytes;
	}
	request_close(request);
	engine_free(engine);
	return 0;
}
