/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The side of a rank that answers requests for its rows. */
#ifndef XG_OWNER_H
#define XG_OWNER_H

#include "lib/table/catalog.h"

/* Returns false for a malformed request. */
bool owner_serve(struct channel *channel, const struct catalog *catalog,
		 const struct incoming *request);

#endif
