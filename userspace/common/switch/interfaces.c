// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "interfaces.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/netlink/netlink.h"

struct device {
	char name[IF_NAMESIZE];
	uint8_t mac[ETH_ALEN];
	int ifindex;
	uint32_t mtu;
	int master;
	int parent;
	uint16_t vlan;
	bool bridge;
};

struct devices {
	struct device *all;
	int count;
};

static bool is_kind(const struct nlattr *info, const char *name)
{
	const struct nlattr *kind = netlink_nested(info, IFLA_INFO_KIND);

	return kind && !strcmp(mnl_attr_get_str(kind), name);
}

static int take_device(const struct nlmsghdr *message, void *context)
{
	const struct ifinfomsg *link = mnl_nlmsg_get_payload(message);
	const struct nlattr *name = netlink_attribute(message, sizeof(*link), IFLA_IFNAME);
	const struct nlattr *mac = netlink_attribute(message, sizeof(*link), IFLA_ADDRESS);
	const struct nlattr *info = netlink_attribute(message, sizeof(*link), IFLA_LINKINFO);
	const struct nlattr *vlan = netlink_nested(
		is_kind(info, "vlan") ? netlink_nested(info, IFLA_INFO_DATA) : NULL, IFLA_VLAN_ID);
	struct devices *devices = context;
	struct device *device;

	if (!name || !mac || mnl_attr_get_payload_len(mac) != ETH_ALEN)
		return MNL_CB_OK;
	device = reallocarray(devices->all, devices->count + 1, sizeof(*device));
	if (!device)
		return MNL_CB_ERROR;
	devices->all = device;
	device += devices->count++;
	*device = (struct device){
		.ifindex = link->ifi_index,
		.mtu = netlink_number(message, sizeof(*link), IFLA_MTU),
		.master = (int)netlink_number(message, sizeof(*link), IFLA_MASTER),
		.parent = (int)netlink_number(message, sizeof(*link), IFLA_LINK),
		.vlan = vlan ? mnl_attr_get_u16(vlan) : 0,
		.bridge = is_kind(info, "bridge"),
	};
	snprintf(device->name, sizeof(device->name), "%s", mnl_attr_get_str(name));
	memcpy(device->mac, mnl_attr_get_payload(mac), ETH_ALEN);
	return MNL_CB_OK;
}

/* A dump is interrupted when an interface comes or goes. */
static int list_devices(struct devices *devices)
{
	struct netlink_request request;
	int err;

	netlink_begin(&request, RTM_GETLINK, NLM_F_DUMP, sizeof(struct ifinfomsg));
	do {
		devices->count = 0;
		err = netlink_ask(&request, take_device, devices);
	} while (err == -EINTR);
	return err;
}

static const struct device *bridge_above(const struct devices *devices, const struct device *device)
{
	for (int i = 0; i < devices->count; i++)
		if (devices->all[i].bridge && devices->all[i].ifindex == device->master)
			return &devices->all[i];
	return device;
}

static const struct device *vlan_above(const struct devices *devices, const struct device *device,
				       uint16_t vlan)
{
	for (int i = 0; vlan && i < devices->count; i++)
		if (devices->all[i].vlan == vlan && devices->all[i].parent == device->ifindex)
			return &devices->all[i];
	return device;
}

static struct interface describe(const struct devices *devices, const struct fabric_port *port)
{
	struct interface interface = {};

	for (int i = 0; i < devices->count; i++) {
		const struct device *device = &devices->all[i], *router;

		if (strcmp(device->name, port->interface) != 0)
			continue;
		/* The VLAN device may be under the bridge, or over it. */
		router = bridge_above(devices, vlan_above(devices, device, port->vlan));
		router = vlan_above(devices, router, port->vlan);
		interface.ifindex = device->ifindex;
		interface.mtu = device->mtu;
		interface.router_ifindex = router->ifindex;
		memcpy(interface.router_mac, router->mac, ETH_ALEN);
	}
	return interface;
}

int interfaces_find(const struct fabric_switch *config, struct interface *interfaces)
{
	struct devices devices = {};
	int err = list_devices(&devices);

	for (int port = 0; port < config->port_count && !err; port++)
		interfaces[port] = describe(&devices, &config->ports[port]);
	free(devices.all);
	return err;
}
