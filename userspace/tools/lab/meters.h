/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What crossed the links, as the kernel counted it. */
#ifndef XG_LAB_METERS_H
#define XG_LAB_METERS_H

#include "lab.h"

/* Of what one end of a link sent. Bytes include the Ethernet header. */
struct meter {
	uint64_t bytes;
	uint64_t frames;
	uint64_t drops;
};

/* Returns a meter for each end, which the caller frees. */
struct meter *meters_read(const struct lab *lab);

#endif
