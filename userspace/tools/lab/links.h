/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A link is a veth pair. Frames that XDP redirects skip their port's qdisc and tc hooks, so a link
 * that is shaped, is faulty or has queues handles them one hop later:
 *
 *   shaped, to a host    eth0 (tbf) ------ port, and eth0's ingress goes through ifb0 (tbf)
 *   otherwise            end ------ cable end (tbf) : cable end (tbf) ------ end
 *
 * A cable is two interfaces in the hub's namespace, each of which sends what the other receives.
 */
#ifndef XG_LAB_LINKS_H
#define XG_LAB_LINKS_H

#include "lab.h"

#define LINK_MAC_FORMAT "02:00:00:00:%02x:%02x"
#define LINK_MAC(end) (end) >> 8, (end) & 0xff

struct link_device {
	const char *node;
	char interface[IF_NAMESIZE];
};

/* Numbers the ends of the fabric's links. */
void links_number(struct lab *lab);

bool link_has_cable(const struct lab *lab, int end);

/* The end of a cable that faces an end of its link. */
struct link_device link_cable_end(int end);

/* The device whose qdisc shapes what an end sends. */
struct link_device link_shaper(const struct lab *lab, int end);

/* Makes every interface, in its namespace and down. */
void links_create(const struct lab *lab);
void links_set_offloads(const struct lab *lab);
void links_shape(const struct lab *lab);

/* Waits until the kernel has seen a link's carrier. */
void link_await(const struct lab *lab, int link);

#endif
