/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the kernel says of a network interface. */
#ifndef XG_NIC_H
#define XG_NIC_H

#include <linux/ethtool.h>
#include <net/if.h>
#include <stdbool.h>
#include <stdint.h>

struct nic {
	const char *name;
	uint32_t flags;
	uint32_t mtu;
	bool enslaved; /* to a bridge, as a rule */
	bool promiscuous;
	bool forwards;
	uint8_t xdp_mode; /* XDP_ATTACHED_NONE and so on */
	char program[16]; /* its name; empty without the privilege to read it */
	struct ethtool_drvinfo driver;
	struct ethtool_channels queues;
};

/* Returns 0 or a negative errno. What the driver doesn't tell stays zero. */
int nic_read(const char *name, struct nic *nic);

/* Whether an offload is on, by the kernel's name for it. */
bool nic_has(const struct nic *nic, const char *feature);

/* The number in a file under /proc/sys, or -1. */
long read_setting(const char *path);

#endif
