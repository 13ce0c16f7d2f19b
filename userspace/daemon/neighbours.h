/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Keeps a router's next hops resolved. The kernel never sees the frames that the switch redirects,
 * so it would let their neighbour entries go stale, and never notice a changed MAC address.
 */
#ifndef XG_NEIGHBOURS_H
#define XG_NEIGHBOURS_H

#include <linux/netlink.h>

#include "common/switch/switch.h"

/* Whether this netlink notification calls for neighbours_resolve(). */
bool neighbours_affected(const struct xdp_switch *sw, const struct nlmsghdr *message);

/* Asks the kernel to resolve each next hop that is unknown or stale. It doesn't wait. */
void neighbours_resolve(const struct xdp_switch *sw);

#endif
