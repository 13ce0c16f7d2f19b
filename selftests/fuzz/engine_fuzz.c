// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Frames that reach a rank with a lookup and an all-to-all in flight. The input is a series of
 * frames, each a head that the target completes and checksums, and a body.
 */
#include <stdlib.h>
#include <string.h>

#include "lib/collective/collectives.h"
#include "lib/lookup/requester.h"
#include "simulated_rank.h"

#define RANKS 3
#define ROWS 12
#define DIM 66
#define NONCE 7

struct input_step {
	uint8_t opcode;
	uint8_t flags;
	uint8_t source;
	uint8_t words;	/* of the body */
	uint8_t pause;	/* milliseconds after it, squared */
	uint8_t repair; /* bit 0: give it the right key, round or proof; bit 1: start a barrier */
};

static void check_output(struct wire *wire, const struct outgoing *frame, size_t bytes,
			 uint32_t gso_frames)
{
	uint32_t rank = ntohl(frame->header.bth.dest_qp);

	if (rank >= RANKS || rank == frame->header.source || bytes % 4 ||
	    bytes > xg_body_limit(XG_MIN_MTU) + XG_FRAME_OVERHEAD)
		abort();
}

static struct simulated_rank target;

static void deliver(struct wire *wire, const struct outgoing *frame, size_t bytes,
		    uint32_t gso_frames)
{
	/* A buffer of the exact size lets the sanitizer see any read past it. */
	void *copy = malloc(bytes);

	if (copy)
		worker_receive(target.engine->workers, memcpy(copy, frame, bytes), bytes, false);
	free(copy);
}

/* No fuzzer would find a 64-bit hash. */
static void repair(const struct engine *engine, struct outgoing *frame)
{
	struct xg_record *record = (struct xg_record *)frame->body;
	struct xg_chunk *chunk = (struct xg_chunk *)frame->body;
	struct xg_ask *ask = (struct xg_ask *)frame->body;
	uint64_t key = engine->catalog.tables[0]->key;

	if (frame->header.bth.opcode == XG_OP_GET_REDUCE)
		memcpy(frame->body + sizeof(struct xg_get), &key, sizeof(key));
	else if (frame->header.bth.opcode == XG_OP_ASK)
		*ask = (struct xg_ask){
			ask->wanted,	  ask->serial,	    ask->piece_count * key,
			ask->publication, ask->piece_count, ask->lead & -XG_ANSWER_ALIGNMENT,
			ask->followed
		};
	else if (frame->header.bth.opcode == XG_OP_CHUNK && chunk->step == STEP_PUBLICATION)
		memcpy(chunk + 1, &key, sizeof(key));
	else if (frame->header.bth.opcode == XG_OP_CHUNK)
		chunk->round = mailbox_round(engine->workers->mailbox);
	else if (record->kind == XG_RECORD_NACK)
		record->proof = xg_row_proof(key, *xg_record_address(record));
	else
		record->proof = engine->workers->requester->switched->slots[record->slot % XG_SLOTS]
					.proof_due;
}

static void send_step(const struct input_step *step, const uint8_t *body, size_t bytes)
{
	uint64_t now = target.engine->workers->channel.now + MS * step->pause * step->pause;
	struct job_config config = { .rank = step->source };
	struct channel sender = { &config, &(struct wire){ .send = deliver }, .nonce = NONCE };
	struct outgoing frame = {};

	frame_set_header(&sender, &frame, step->opcode, target.config.rank);
	frame.header.flags = step->flags;
	memcpy(frame.body, body, bytes);
	if (step->repair & 1)
		repair(target.engine, &frame);
	frame_send(&sender, &frame, bytes / 4 * 4, 1);
	if (step->repair & 2 && !target.op)
		simulated_call(&target, NULL, barrier_new(NULL), now);
	simulated_tick(&target, now);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const int64_t offsets[] = { 0, 1, 3, 8 }, ids[] = { 2, 0, 5, 1, 2, 2, 3, 11 };
	static const union endpoint addresses[RANKS];
	static float shard[ROWS / RANKS * DIM];
	struct job_config config = {
		.rank = size % 2,
		.size = RANKS,
		.mtu = XG_MIN_MTU,
		.timeout = 10 * SECOND,
		.wait_limit = 60 * SECOND,
		.addresses = addresses,
		.buffer_frames = 100,
		.fabric.switch_cores = size / 6 % 2,
		.host_cache_bytes = size / 12 % 2 << 20,
	};
	struct xg_layout layout = { sizeof(layout), .column_groups = size / 24 % 2 ? RANKS : 1 };
	struct xg_table_opts opts = { .rows = ROWS, .dim = DIM, .shard = shard, .layout = &layout };
	static char sent[1200], received[RANKS][sizeof(sent)];
	struct iovec send[RANKS] = { { sent, 700 }, { sent, 700 }, { sent, sizeof(sent) } };
	struct iovec receive[RANKS] = { { received[0], 700 },
					{ received[1], 700 },
					{ received[2], 5 } };
	float out[3 * DIM];
	struct xg_bags bags = {
		sizeof(bags), NULL, size / 2 % 3, 3, offsets, ids, 8, out,
	};
	struct xg_request *request;

	target = (struct simulated_rank){ .wire.send = check_output, .config = config };
	simulated_start(&target, SECOND);
	target.engine->workers->channel.nonce = NONCE;
	if (table_new(&target.config, &opts, 0, NONCE, &bags.table))
		abort();
	catalog_put(&target.engine->catalog, bags.table);
	if (request_prepare(&target.engine->catalog, &bags, 1, false, &request))
		abort();
	simulated_submit(&target, request);
	simulated_call(&target, "", alltoall_new(send, receive), SECOND);
	deliver(NULL, (const struct outgoing *)data, size, 1);
	while (size >= sizeof(struct input_step)) {
		const struct input_step *step = (const struct input_step *)data;
		size_t bytes = min(step->words * 4UL, size - sizeof(*step));

		send_step(step, data + sizeof(*step), bytes);
		data += sizeof(*step) + bytes;
		size -= sizeof(*step) + bytes;
	}
	request_free(request);
	simulated_stop(&target);
	return 0;
}
