/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the kernel says of a network interface. */
#ifndef XG_NIC_H
#define XG_NIC_H

#include <linux/ethtool.h>
#include <linux/if_ether.h>
#include <net/if.h>
#include <stdbool.h>
#include <stdint.h>

struct nic {
	const char *name;
	int ifindex;
	uint8_t mac[ETH_ALEN];
	uint64_t missed; /* frames for which the receive ring had no room */
	uint32_t flags;
	uint32_t mtu;
	uint32_t max_mtu;
	int master; /* the index of its bridge, as a rule, or 0 */
	bool promiscuous;
	bool forwards;
	uint8_t xdp_mode; /* XDP_ATTACHED_NONE and so on */
	uint32_t program_id;
	char program[16]; /* its name; empty without the privilege to read it */
	struct ethtool_drvinfo driver;
	struct ethtool_channels queues;
	struct ethtool_ringparam rings;
};

enum feature_state {
	FEATURE_OFF,
	FEATURE_ON,
	FEATURE_FIXED_ON,
};

/* Returns 0 or a negative errno. What the driver doesn't tell stays zero. */
int nic_read(const char *name, struct nic *nic);

/* Of an offload, by the kernel's name for it. */
enum feature_state nic_feature(const struct nic *nic, const char *feature);

/* The drivers are separated by spaces, and named as by ethtool -i. */
bool nic_driver_among(const struct nic *nic, const char *drivers);

/* Link-local addresses don't count. */
bool nic_has_address(const struct nic *nic, bool ipv6);

/* The number in a file under /proc/sys, or -1. */
long read_setting(const char *path);

#endif
