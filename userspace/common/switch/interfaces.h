/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the kernel has behind the names of a switch's ports. */
#ifndef XG_INTERFACES_H
#define XG_INTERFACES_H

#include <linux/if_ether.h>

#include "common/fabric/fabric.h"

/* All zeros while no interface has the port's name. */
struct interface {
	int ifindex;
	uint32_t mtu;
	/* The device that routes the port's frames: itself, or a bridge or VLAN device above it. */
	int router_ifindex;
	uint8_t router_mac[ETH_ALEN];
	uint16_t padding; /* so that two can be compared as bytes */
};

/* Fills one for each port. Returns 0 or a negative errno. */
int interfaces_find(const struct fabric_switch *config, struct interface *interfaces);

#endif
