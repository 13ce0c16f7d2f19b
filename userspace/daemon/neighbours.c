// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "neighbours.h"

#include <string.h>

#include "common/netlink/netlink.h"

struct next_hop {
	int family;
	int ifindex;
	uint16_t state;
	uint16_t address_bytes;
	struct in6_addr address;
};

bool neighbours_affected(const struct xdp_switch *sw, const struct nlmsghdr *message)
{
	const struct ndmsg *neighbour = mnl_nlmsg_get_payload(message);

	if (message->nlmsg_type != RTM_NEWNEIGH && message->nlmsg_type != RTM_DELNEIGH)
		return true;
	/* We ignore NUD_FAILED, or we would ask forever for a host that is switched off. */
	if (neighbour->ndm_family == AF_BRIDGE ||
	    (message->nlmsg_type == RTM_NEWNEIGH && neighbour->ndm_state != NUD_STALE))
		return false;
	for (int port = 0; port < sw->config->port_count; port++)
		if (sw->interfaces[port].router_ifindex == neighbour->ndm_ifindex)
			return true;
	return false;
}

static int take_state(const struct nlmsghdr *message, void *context)
{
	const struct ndmsg *neighbour = mnl_nlmsg_get_payload(message);
	struct next_hop *hop = context;

	hop->state = neighbour->ndm_state;
	return MNL_CB_OK;
}

static void ask_about(struct next_hop *hop, uint16_t type)
{
	bool use = type == RTM_NEWNEIGH;
	struct netlink_request request;
	struct ndmsg *neighbour =
		netlink_begin(&request, type, use ? NLM_F_CREATE : 0, sizeof(*neighbour));

	neighbour->ndm_family = hop->family;
	neighbour->ndm_ifindex = hop->ifindex;
	neighbour->ndm_flags = use ? NTF_USE : 0;
	mnl_attr_put(&request.header, NDA_DST, hop->address_bytes, &hop->address);
	netlink_ask(&request, take_state, hop);
}

/* Failures are ignored: a bridge has no routes, and frames with no next hop go to the kernel. */
static void resolve(const struct xdp_switch *sw, const struct xg_member *member)
{
	struct next_hop hop = {
		.family = sw->fabric->ipv6 ? AF_INET6 : AF_INET,
		.address_bytes =
			sw->fabric->ipv6 ? sizeof(member->address6) : sizeof(member->address),
	};

	memcpy(&hop.address, member->address6, hop.address_bytes);
	if (netlink_next_hop(sw->fabric->ipv6, &hop.address, &hop.ifindex) ||
	    hop.ifindex != sw->interfaces[member->out_port].router_ifindex)
		return;
	/* NTF_USE would make a permanent entry dynamic, so check its state first. */
	ask_about(&hop, RTM_GETNEIGH);
	if (!(hop.state & ~(NUD_STALE | NUD_FAILED)))
		ask_about(&hop, RTM_NEWNEIGH);
}

void neighbours_resolve(const struct xdp_switch *sw)
{
	for (uint32_t i = 0; i < sw->member_count; i++)
		resolve(sw, &sw->members[i]);
}
