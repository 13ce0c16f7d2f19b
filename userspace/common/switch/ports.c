// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Points a switch's maps at the interfaces of its ports. */
#include <bpf/bpf.h>
#include <linux/if_ether.h>
#include <unistd.h>

#include "maps.h"
#include "switch.h"

#define BATCH (64 * XG_FANOUTS) /* maps open at once; below the usual limit on descriptors */

static int make_fanout(const struct bpf_devmap_val *target, uint32_t copies)
{
	int fd = bpf_map_create(BPF_MAP_TYPE_DEVMAP, "fanout", sizeof(uint32_t), sizeof(*target),
				copies, NULL);

	for (uint32_t i = 0; fd >= 0 && target->ifindex && i < copies; i++) {
		int err = bpf_map_update_elem(fd, &i, target, BPF_ANY);

		if (err) {
			close(fd);
			return err;
		}
	}
	return fd;
}

static struct bpf_devmap_val port_target(const struct xdp_switch *sw, uint32_t port,
					 enum switch_use use)
{
	return (struct bpf_devmap_val){
		.ifindex = sw->ifindex[port],
		.bpf_prog.fd = use == SWITCH_LIVE ? bpf_program__fd(sw->bpf->progs.xg_egress) : 0,
	};
}

/* In batches, since each update of a map of maps waits for an RCU grace period. */
static int add_fanouts(struct xdp_switch *sw, enum switch_use use)
{
	uint32_t total = sw->requester_count ? sw->config->port_count * XG_FANOUTS : 0;
	int err = 0;

	for (uint32_t key = 0; key < total && !err;) {
		uint32_t keys[BATCH], made = 0, updated;
		int maps[BATCH];

		for (; made < BATCH && key < total; key++) {
			struct bpf_devmap_val target = port_target(sw, key / XG_FANOUTS, use);

			maps[made] = make_fanout(&target, 1U << key % XG_FANOUTS);
			if (maps[made] < 0) {
				err = maps[made];
				break;
			}
			keys[made++] = key;
		}
		updated = made;
		if (!err)
			err = bpf_map_update_batch(bpf_map__fd(sw->bpf->maps.fanouts), keys, maps,
						   &updated, NULL);
		while (made)
			close(maps[--made]);
	}
	return err;
}

static int set_port(struct xdp_switch *sw, uint32_t port, enum switch_use use)
{
	struct bpf_devmap_val target = port_target(sw, port, use);
	struct xg_port_config config = { .index = port, .vlan = sw->config->ports[port].vlan };

	if (!sw->ifindex[port])
		return bpf_map_delete_elem(bpf_map__fd(sw->bpf->maps.tx_ports), &port);
	memcpy(config.mac, sw->interfaces[port].router_mac, ETH_ALEN);
	return map_update(sw->bpf->maps.ports, sw->ifindex[port], &config)
		       ?: map_update(sw->bpf->maps.tx_ports, port, &target);
}

/* Sets each member's outgoing interface, and keeps the fields that the program has learnt. */
static int set_routers(struct xdp_switch *sw)
{
	int err = 0;

	for (uint32_t i = 0; i < sw->member_count && !err; i++) {
		uint32_t ifindex = sw->interfaces[sw->members[i].out_port].router_ifindex;
		struct xg_member member;

		if (sw->members[i].out_ifindex == ifindex)
			continue;
		err = map_lookup(sw->bpf->maps.members, i, &member);
		member.out_ifindex = sw->members[i].out_ifindex = ifindex;
		err = err ?: map_update(sw->bpf->maps.members, i, &member);
	}
	return err;
}

int switch_set_ports(struct xdp_switch *sw, const struct interface *interfaces, enum switch_use use)
{
	int err = 0;

	for (int port = 0; port < sw->config->port_count; port++) {
		if (sw->ifindex[port] && sw->ifindex[port] != interfaces[port].ifindex)
			bpf_map_delete_elem(bpf_map__fd(sw->bpf->maps.ports), &sw->ifindex[port]);
		sw->interfaces[port] = interfaces[port];
		sw->ifindex[port] = interfaces[port].ifindex;
	}
	for (int port = 0; port < sw->config->port_count; port++) {
		int port_err = set_port(sw, port, use);

		if (port_err)
			err = error_system(port_err, "cannot use %s as a port",
					   sw->config->ports[port].interface);
	}
	if (err)
		return err;
	err = set_routers(sw) ?: add_fanouts(sw, use);
	return err ? error_system(err, "cannot create the ports' devmaps") : 0;
}
