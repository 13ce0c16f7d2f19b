// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The other ranks' side of the life cycle: each repeats its message until rank 0 answers. */
#include "life_state.h"

/* If any arrival is lost, doubled or missing, the ranks go on to contribute one by one. */
void follow_arrive(struct life *life)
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

void follow_receive(struct life *life, const struct xg_header *header,
		    const struct xg_control *control, const struct life_data *data)
{
	uint8_t opcode = header->bth.opcode;

	if (opcode == XG_OP_PING) {
		life_send(life, 0, XG_OP_PONG, 0, NULL);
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
			life_send(life, 0, XG_OP_BYE, 0, NULL);
	}
}

void follow_repeat(struct life *life)
{
	if (life->phase == JOINING)
		life_send(life, 0, XG_OP_JOIN, life->engine->config.size, NULL);
	else
		life_send(life, 0, XG_OP_CONTRIBUTE, life->round, &life->own.data);
	life_check_deadlines(life, 0);
}
