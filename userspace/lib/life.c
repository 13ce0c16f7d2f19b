// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "life.h"

#define FIRST_REPEAT (4 * MS)
/* Unless frames are being lost, it is other ranks that are late. */
#define PATIENT_REPEAT (20 * MS)
#define SLOWEST_REPEAT (50 * MS)
#define LINGER SECOND /* for ranks that have missed the release of their last call */
#define ABORT_COPIES 8

enum phase {
	JOINING,
	IDLE,
	CALLING,
	LINGERING,
	ABORTING,
};

/* What rank 0 knows of each rank. */
struct follower {
	uint64_t token;
	bool present; /* has joined, made the current call, or said goodbye */
	enum life_call call;
	struct life_data data;
};

struct life {
	struct engine *engine;
	enum phase phase;
	bool succeeded;
	uint32_t round;
	uint64_t started;
	uint64_t next_repeat;
	uint64_t repeat_interval;
	int abort_origin;
	int abort_copies;
	struct follower own;
	struct life_data result;
	struct xg_arrival arrived; /* at rank 0: the sum of this round's */
	struct follower followers[];
};

static const char *const call_names[CALL_COUNT] = {
	[CALL_AGREE] = "a barrier",
	[CALL_SHAPE] = "xg_table_create()",
	[CALL_MEET] = "a collective on data",
	[CALL_LEAVE] = "xg_leave()",
};

static bool leads(const struct life *life)
{
	return life->engine->config.rank == 0;
}

static void send_message(struct life *life, int rank, enum xg_opcode opcode, uint32_t round,
			 const struct life_data *data)
{
	struct xg_control control = {
		.token = leads(life) ? life->followers[rank].token : life->own.token,
		.round = round,
		.call = life->own.call,
		.bytes = data ? data->bytes : 0,
	};
	uint32_t padded = sizeof(control) + (control.bytes + 3) / 4 * 4;
	struct outgoing frame;

	frame_begin(life->engine, &frame, opcode, rank, 0);
	memset(frame.body, 0, padded);
	memcpy(frame.body, &control, sizeof(control));
	if (data)
		memcpy(frame.body + sizeof(control), data->text, data->bytes);
	frame_send(life->engine, &frame, padded);
}

static void send_release(struct life *life, int rank)
{
	send_message(life, rank, XG_OP_RELEASE, life->round - 1, &life->result);
}

static void enter(struct life *life, enum phase phase, uint64_t first_repeat)
{
	life->phase = phase;
	life->started = life->engine->now;
	life->next_repeat = life->started + first_repeat;
	life->repeat_interval = FIRST_REPEAT;
}

static void succeed(struct life *life)
{
	life->phase = IDLE;
	life->succeeded = true;
}

static int first_absent(const struct life *life)
{
	for (int rank = 1; rank < life->engine->config.size; rank++)
		if (!life->followers[rank].present)
			return rank;
	return 0;
}

static const struct life_data *data_of(const struct life *life, int rank)
{
	return rank ? &life->followers[rank].data : &life->own.data;
}

static void agree_on_scales(struct life *life)
{
	struct life_data *result = &life->result;
	size_t columns = (result->bytes - MEETING_HEAD) / sizeof(struct column_summary);
	enum xg_precision precision = result->meeting.precision;

	for (size_t j = 0; j < columns; j++) {
		struct column_tally tally = {};

		for (int rank = 0; rank < life->engine->config.size; rank++)
			column_tally_add(&tally, data_of(life, rank)->meeting.columns[j],
					 precision);
		result->meeting.exponents[j] = column_exponent(&tally, precision);
	}
	result->bytes = MEETING_HEAD + columns * sizeof(*result->meeting.exponents);
}

static void combine(struct life_data *into, const struct life_data *other, enum life_call call)
{
	if (call == CALL_AGREE && !into->bytes)
		*into = *other;
	if (call != CALL_MEET)
		return;
	into->meeting.sum += other->meeting.sum;
	into->meeting.largest = later(into->meeting.largest, other->meeting.largest);
	for (int at = 0;
	     into->meeting.precision == PRECISION_WORDS && at < into->bytes - MEETING_HEAD; at++)
		into->meeting.bytes[at] += other->meeting.bytes[at];
}

static bool combine_all(struct life *life)
{
	life->result = life->own.data;
	for (int rank = 1; rank < life->engine->config.size; rank++) {
		const struct follower *follower = &life->followers[rank];

		if (follower->call != life->own.call) {
			engine_fail(life->engine, -EPROTO, "rank %d is in %s while rank 0 is in %s",
				    rank, call_names[follower->call], call_names[life->own.call]);
			return false;
		}
		combine(&life->result, &follower->data, follower->call);
	}
	if (life->own.call == CALL_MEET && life->result.meeting.precision != PRECISION_WORDS)
		agree_on_scales(life);
	return true;
}

/* Rank 0 ends each phase once every rank is present. */
static void advance(struct life *life)
{
	struct engine *engine = life->engine;
	enum phase ended = life->phase;

	if (!leads(life) || ended == IDLE || ended == ABORTING || first_absent(life))
		return;
	if (ended == CALLING && !combine_all(life))
		return;
	if (ended == JOINING)
		engine->nonce = xg_mix(engine->config.seed) ?: 1;
	life->round += ended == CALLING;
	succeed(life);
	for (int rank = 1; rank < engine->config.size; rank++) {
		life->followers[rank].present = false;
		if (ended == JOINING)
			send_message(life, rank, XG_OP_WELCOME, 0, NULL);
		else if (ended == CALLING)
			send_release(life, rank);
	}
	if (ended == CALLING && life->own.call == CALL_LEAVE && engine->config.size > 1)
		enter(life, LINGERING, FIRST_REPEAT);
}

struct life *life_new(struct engine *engine)
{
	size_t followers = engine->config.rank ? 0 : engine->config.size;
	struct life *life = calloc(1, sizeof(*life) + followers * sizeof(*life->followers));

	if (!life)
		return NULL;
	life->engine = engine;
	life->own.token = engine->config.seed;
	enter(life, JOINING, 0);
	advance(life);
	return life;
}

/* If any arrival is lost, doubled or missing, the ranks go on to contribute one by one. */
static void send_arrival(struct life *life)
{
	struct engine *engine = life->engine;
	struct outgoing frame;

	frame_begin(engine, &frame, XG_OP_ARRIVE, 0, 0);
	*(struct xg_arrival *)frame.body = (struct xg_arrival){
		xg_arrival_proof(engine->nonce, life->round, engine->config.rank), life->round, 1
	};
	frame_send(engine, &frame, sizeof(struct xg_arrival));
	life->next_repeat = engine->now + PATIENT_REPEAT;
}

bool life_take_arrival(struct life *life, const struct incoming *frame)
{
	const struct xg_arrival *arrival = (const struct xg_arrival *)frame->body;
	uint32_t size = life->engine->config.size;
	uint64_t proof = 0;

	if (!leads(life) || frame->bytes != sizeof(*arrival))
		return false;
	if (arrival->round != life->round)
		return true;
	if (life->arrived.round != life->round)
		life->arrived = (struct xg_arrival){ .round = life->round };
	life->arrived.proof += arrival->proof;
	life->arrived.count += arrival->count;
	if (life->arrived.count != size - 1)
		return true;
	for (uint32_t rank = 1; rank < size; rank++)
		proof += xg_arrival_proof(life->engine->nonce, life->round, rank);
	for (uint32_t rank = 1; proof == life->arrived.proof && rank < size; rank++) {
		life->followers[rank].present = true;
		life->followers[rank].call = CALL_AGREE;
		life->followers[rank].data.bytes = 0;
	}
	advance(life);
	return true;
}

void life_call(struct life *life, enum life_call call, const struct life_data *data)
{
	life->succeeded = false;
	if (life->engine->failure)
		return;
	life->own.call = call;
	life->own.data = *data;
	enter(life, CALLING, leads(life) ? SLOWEST_REPEAT : 0);
	if (!is_wary(life->engine))
		life->repeat_interval = PATIENT_REPEAT;
	if (!is_wary(life->engine) && !leads(life) && call == CALL_AGREE && !data->bytes)
		send_arrival(life);
	advance(life);
}

uint32_t life_capacity(const struct life *life)
{
	return earlier(life->engine->body_limit - sizeof(struct xg_control), XG_CONTROL_DATA);
}

uint32_t life_round(const struct life *life)
{
	return life->round;
}

bool life_busy(const struct life *life)
{
	return life->phase != IDLE;
}

const struct life_data *life_result(const struct life *life)
{
	return life->succeeded ? &life->result : NULL;
}

void life_announce_failure(struct life *life, int origin, const char *cause)
{
	struct life_data *data = &life->own.data;

	data->bytes = strnlen(cause, earlier(life_capacity(life), ERROR_SIZE));
	memcpy(data->text, cause, data->bytes);
	life->abort_origin = origin;
	life->abort_copies = ABORT_COPIES;
	/* Rank 0 relays another's failure, which spares every rank telling every other. */
	enter(life, leads(life) || origin == life->engine->config.rank ? ABORTING : IDLE, 0);
}

static void take_abort(struct life *life, uint32_t origin, const struct life_data *data)
{
	struct engine *engine = life->engine;
	char cause[ERROR_SIZE];

	if (life->phase == LINGERING || origin >= (uint32_t)engine->config.size)
		return;
	snprintf(cause, sizeof(cause), "%.*s", data->bytes, data->text);
	engine_fail(engine, -ECONNABORTED, "rank %u ended the job: %s", origin, cause);
	life_announce_failure(life, (int)origin, cause);
}

static void take_join(struct life *life, int rank, const struct xg_control *control)
{
	struct engine *engine = life->engine;

	/* Once a rank has made a call, a JOIN in its name is from its next run. */
	if (life->phase != JOINING && (life->round || life->followers[rank].present))
		return;
	life->followers[rank].token = control->token;
	if (control->round != (uint32_t)engine->config.size) {
		engine_fail(engine, -EPROTO, "the job has %u ranks for rank %d, but %d for rank 0",
			    control->round, rank, engine->config.size);
	} else if (life->phase != JOINING) {
		send_message(life, rank, XG_OP_WELCOME, 0, NULL);
	} else {
		life->followers[rank].present = true;
		send_message(life, rank, XG_OP_PONG, 0, NULL);
	}
}

static void take_contribution(struct life *life, int rank, const struct xg_control *control,
			      const struct life_data *data)
{
	struct follower *follower = &life->followers[rank];

	if (life->round && control->round == life->round - 1) {
		send_release(life, rank);
	} else if (control->round == life->round) {
		if (follower->present)
			send_message(life, rank, XG_OP_PONG, 0, NULL);
		follower->present = true;
		follower->call = control->call;
		follower->data = *data;
	}
}

static void lead(struct life *life, int rank, uint8_t opcode, const struct xg_control *control,
		 const struct life_data *data)
{
	if (opcode == XG_OP_JOIN)
		take_join(life, rank, control);
	else if (opcode == XG_OP_CONTRIBUTE)
		take_contribution(life, rank, control, data);
	else if (opcode == XG_OP_BYE && life->phase == LINGERING)
		life->followers[rank].present = true;
	advance(life);
}

static void follow(struct life *life, const struct xg_header *header,
		   const struct xg_control *control, const struct life_data *data)
{
	uint8_t opcode = header->bth.opcode;

	if (opcode == XG_OP_PING) {
		send_message(life, 0, XG_OP_PONG, 0, NULL);
	} else if (opcode == XG_OP_WELCOME && life->phase == JOINING && header->nonce) {
		life->engine->nonce = header->nonce;
		succeed(life);
	} else if (opcode == XG_OP_RELEASE && life->phase == CALLING &&
		   control->round == life->round) {
		life->result = *data;
		life->round++;
		succeed(life);
		/* Nobody is left to repeat these, and rank 0 lingers if all are lost. */
		for (int copy = 0; life->own.call == CALL_LEAVE && copy < 3; copy++)
			send_message(life, 0, XG_OP_BYE, 0, NULL);
	}
}

static bool of_this_run(const struct life *life, const struct xg_header *header,
			const struct xg_control *control)
{
	if (header->bth.opcode == XG_OP_JOIN)
		return leads(life);
	if (life->engine->nonce && header->nonce)
		return header->nonce == life->engine->nonce;
	return !leads(life) && !header->source && control->token == life->own.token;
}

bool life_receive(struct life *life, const struct incoming *frame)
{
	const struct xg_header *header = frame->header;
	struct life_data data = {};
	struct xg_control control;

	if (frame->bytes < sizeof(control))
		return false;
	memcpy(&control, frame->body, sizeof(control));
	if (control.bytes > XG_CONTROL_DATA || control.bytes > frame->bytes - sizeof(control) ||
	    control.call >= CALL_COUNT || !of_this_run(life, header, &control))
		return false;
	data.bytes = control.bytes;
	memcpy(data.text, frame->body + sizeof(control), control.bytes);
	/* A JOIN may be from the rank's next run, and so no sign of life in this one. */
	if (header->bth.opcode != XG_OP_JOIN)
		life->engine->heard[header->source] = life->engine->now;
	if (header->bth.opcode == XG_OP_ABORT)
		take_abort(life, control.round, &data);
	else if (leads(life))
		lead(life, header->source, header->bth.opcode, &control, &data);
	else if (!header->source)
		follow(life, header, &control, &data);
	return true;
}

/* Fails the job over a rank that has been waited for too long. */
static void check_deadlines(struct life *life, int rank)
{
	struct engine *engine = life->engine;
	uint64_t silence = engine->now - later(engine->heard[rank], life->started);
	/* Rank 0 knows who is really missing, so it gets the first word. */
	uint64_t wait_limit =
		engine->config.wait_limit + (leads(life) ? 0 : engine->config.timeout);

	if (silence >= engine->config.timeout)
		engine_time_out(engine, rank,
				life->phase == JOINING ? "did not join within"
						       : "has been silent for",
				engine->config.timeout);
	else if (engine->now - life->started >= wait_limit)
		engine_time_out(engine, rank, "did not reach a collective call within",
				engine->config.wait_limit);
}

static void repeat_as_leader(struct life *life)
{
	struct engine *engine = life->engine;

	if (life->phase == LINGERING && engine->now - life->started >= LINGER)
		life->phase = IDLE;
	for (int rank = 1; rank < engine->config.size && life_busy(life) && !engine->failure;
	     rank++) {
		if (life->followers[rank].present)
			continue;
		if (life->phase == LINGERING) {
			send_release(life, rank);
			life->repeat_interval = FIRST_REPEAT;
			continue;
		}
		if (life->phase == CALLING) {
			send_message(life, rank, XG_OP_PING, 0, NULL);
			life->repeat_interval = SLOWEST_REPEAT;
		}
		check_deadlines(life, rank);
	}
}

static void repeat_as_follower(struct life *life)
{
	if (life->phase == JOINING)
		send_message(life, 0, XG_OP_JOIN, life->engine->config.size, NULL);
	else
		send_message(life, 0, XG_OP_CONTRIBUTE, life->round, &life->own.data);
	check_deadlines(life, 0);
}

static void repeat_abort(struct life *life)
{
	const struct engine_config *config = &life->engine->config;

	for (int rank = 0; rank < config->size; rank++)
		if (rank != config->rank && (life->engine->nonce || leads(life)))
			send_message(life, rank, XG_OP_ABORT, life->abort_origin, &life->own.data);
	life->repeat_interval = FIRST_REPEAT;
	if (!--life->abort_copies || config->size == 1)
		life->phase = IDLE;
}

uint64_t life_tick(struct life *life)
{
	uint64_t now = life->engine->now;

	if (life_busy(life) && now >= life->next_repeat) {
		if (life->phase == ABORTING)
			repeat_abort(life);
		else if (leads(life))
			repeat_as_leader(life);
		else
			repeat_as_follower(life);
		life->next_repeat = now + life->repeat_interval;
		life->repeat_interval = earlier(life->repeat_interval * 3 / 2, SLOWEST_REPEAT);
	}
	return life_busy(life) ? life->next_repeat : NEVER;
}
