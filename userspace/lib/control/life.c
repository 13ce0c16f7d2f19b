// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* What rank 0 and the others do alike: messages, calls, deadlines and aborting. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "life_state.h"

#define ABORT_COPIES 8

void life_send(struct life *life, int rank, enum xg_opcode opcode, uint32_t round,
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

struct life *life_new(struct engine *engine)
{
	size_t followers = engine->config.rank ? 0 : engine->config.size;
	struct life *life = calloc(1, sizeof(*life) + followers * sizeof(*life->followers));

	if (!life)
		return NULL;
	life->engine = engine;
	life->own.token = engine->config.seed;
	enter(life, JOINING, 0);
	lead_advance(life);
	return life;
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
		follow_arrive(life);
	lead_advance(life);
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
		lead_receive(life, header->source, header->bth.opcode, &control, &data);
	else if (!header->source)
		follow_receive(life, header, &control, &data);
	return true;
}

/* Fails the job over a rank that has been waited for too long. */
void life_check_deadlines(struct life *life, int rank)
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

static void repeat_abort(struct life *life)
{
	const struct engine_config *config = &life->engine->config;

	for (int rank = 0; rank < config->size; rank++)
		if (rank != config->rank && (life->engine->nonce || leads(life)))
			life_send(life, rank, XG_OP_ABORT, life->abort_origin, &life->own.data);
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
			lead_repeat(life);
		else
			follow_repeat(life);
		life->next_repeat = now + life->repeat_interval;
		life->repeat_interval = earlier(life->repeat_interval * 3 / 2, SLOWEST_REPEAT);
	}
	return life_busy(life) ? life->next_repeat : NEVER;
}
