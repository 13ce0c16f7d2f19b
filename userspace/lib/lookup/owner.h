/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The side of a rank that answers for its rows. An owner keeps no state, so any question may be
 * repeated. Both calls return false for one that is malformed, or is about an old version.
 */
#ifndef XG_OWNER_H
#define XG_OWNER_H

#include "lib/table/catalog.h"

bool owner_serve_ask(struct channel *channel, const struct catalog *catalog,
		     const struct incoming *frame);
bool owner_serve_items(struct channel *channel, const struct catalog *catalog,
		       const struct incoming *request);

#endif
