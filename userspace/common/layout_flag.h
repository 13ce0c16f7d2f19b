/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A layout as the commands spell it. */
#ifndef XG_LAYOUT_FLAG_H
#define XG_LAYOUT_FLAG_H

#include "xgather.h"

/* By enum xg_route. */
extern const char *const route_suffixes[XG_ROUTE_DIRECT + 1];

struct layout_flag {
	char text[48];
};

/* The value of --layout that gives this layout's shape and route. */
struct layout_flag layout_flag(const struct xg_layout *layout);

#endif
