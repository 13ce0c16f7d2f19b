/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The side of a rank that answers for its rows. An owner remembers no question, so any may be
 * repeated. The two that serve return false for one that is malformed, or is about an old version.
 */
#ifndef XG_OWNER_H
#define XG_OWNER_H

#include "lib/table/catalog.h"

/* The last frame of an answer, while the answer to the next ask may still join it. */
struct held_frame {
	uint32_t bytes; /* of its body, or 0 */
	uint32_t gso_frames;
	struct outgoing frame;
};

bool owner_serve_ask(struct channel *channel, const struct catalog *catalog,
		     struct held_frame *held, const struct incoming *frame);
/* Call it before taking any frame but an ask, and when no more have arrived. */
void owner_send_held(struct channel *channel, struct held_frame *held);
bool owner_serve_items(struct channel *channel, const struct catalog *catalog,
		       const struct incoming *request);

#endif
