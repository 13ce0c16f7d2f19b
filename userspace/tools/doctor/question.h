/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A frame that asks a neighbour for its MAC address, from a port that needs no IP address. */
#ifndef XG_QUESTION_H
#define XG_QUESTION_H

#include <netinet/in.h>
#include <stdbool.h>

struct question {
	uint8_t data[128];
	uint32_t bytes;
};

/* An IPv4 address takes the first four bytes. VLAN 0 is no tag. */
struct question question_make(const uint8_t *own_mac, uint16_t vlan, bool ipv6,
			      const struct in6_addr *address);

#endif
