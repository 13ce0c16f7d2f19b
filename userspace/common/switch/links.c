// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Makes the links of ports that have none. Many drivers reset a port that takes a program, and none
 * offers a dry run. So all that can be known is checked first, and then the ports most likely to
 * refuse are asked before the others.
 */
#include <bpf/bpf.h>
#include <errno.h>
#include <linux/if_link.h>
#include <stdlib.h>

#include "common/netlink/netlink.h"
#include "common/nic/abilities.h"
#include "common/nic/nic.h"
#include "switch.h"

#define JOINING_DOUBT (1 << 20) /* above any MTU */

struct candidate {
	int port;
	const char *name;
	uint32_t doubt;			  /* 0 if nothing suggests that it will refuse */
	char reason[NETLINK_REASON_SIZE]; /* why it refused, if it did */
};

struct candidates {
	struct candidate all[XG_MAX_PORTS];
	int count;
	int err; /* of the latest refusal */
};

static void refuse(struct candidates *candidates, struct candidate *candidate, int err,
		   const char *reason)
{
	candidates->err = err;
	snprintf(candidate->reason, sizeof(candidate->reason), "%s", reason);
}

static void inspect(struct candidates *candidates, struct candidate *candidate,
		    unsigned int abilities)
{
	bool known = abilities & NIC_ABILITIES_KNOWN;
	struct nic nic;
	int err = nic_read(candidate->name, &nic);

	if (err)
		refuse(candidates, candidate, err, strerror(-err));
	else if (nic.xdp_mode != XDP_ATTACHED_NONE)
		refuse(candidates, candidate, -EBUSY, "already has an XDP program");
	else if (known && !(abilities & NIC_RUNS_XDP))
		refuse(candidates, candidate, -EOPNOTSUPP, "the driver has no native XDP");
	else if (known && !(abilities & NIC_SENDS_REDIRECTED))
		refuse(candidates, candidate, -EOPNOTSUPP,
		       "the driver cannot send redirected frames");
	if (nic.mtu > ETH_DATA_LEN && !(abilities & NIC_MULTI_BUFFER))
		candidate->doubt = nic.mtu;
	if (nic_feature(&nic, "rx-lro") != FEATURE_OFF ||
	    nic_feature(&nic, "rx-gro-hw") == FEATURE_FIXED_ON)
		candidate->doubt += JOINING_DOUBT;
}

static int ask_netlink(int ifindex, int program, int expected, char reason[NETLINK_REASON_SIZE])
{
	struct netlink_request request;
	struct ifinfomsg *link = netlink_begin(&request, RTM_SETLINK, 0, sizeof(*link));
	struct nlattr *xdp = mnl_attr_nest_start(&request.header, IFLA_XDP);
	int err;

	link->ifi_index = ifindex;
	mnl_attr_put_u32(&request.header, IFLA_XDP_FD, program);
	mnl_attr_put_u32(&request.header, IFLA_XDP_EXPECTED_FD, expected);
	mnl_attr_put_u32(&request.header, IFLA_XDP_FLAGS, XDP_FLAGS_DRV_MODE | XDP_FLAGS_REPLACE);
	mnl_attr_nest_end(&request.header, xdp);
	err = netlink_ask(&request, NULL, NULL);
	memcpy(reason, request.reason, NETLINK_REASON_SIZE);
	return err;
}

static void create_link(struct xdp_switch *sw, struct candidates *candidates,
			struct candidate *candidate)
{
	LIBBPF_OPTS(bpf_link_create_opts, native, .flags = XDP_FLAGS_DRV_MODE);
	int ifindex = sw->ifindex[candidate->port], entry = sw->attachment.entry;
	int link = bpf_link_create(entry, ifindex, BPF_XDP, &native);
	char reason[NETLINK_REASON_SIZE];

	if (link >= 0) {
		sw->attachment.links[candidate->port] = link;
		return;
	}
	/* A driver gives its reason only to netlink, so ask again there. It may have relented. */
	if (!ask_netlink(ifindex, entry, -1, reason))
		ask_netlink(ifindex, -1, entry, reason);
	refuse(candidates, candidate, link, *reason ? reason : strerror(-link));
}

static int most_doubtful_first(const void *a, const void *b)
{
	const struct candidate *first = a, *second = b;

	return (int)second->doubt - (int)first->doubt ?: first->port - second->port;
}

/* As "cannot attach to a, b: reason; to c: reason". */
static int describe_refusals(struct candidates *candidates)
{
	struct candidate *end = candidates->all + candidates->count;
	const char *separator = "";

	error_describe("cannot attach");
	for (struct candidate *first = candidates->all; first < end; first++) {
		if (!*first->reason)
			continue;
		error_describe("%s%s to %s", xg_error(), separator, first->name);
		for (struct candidate *other = first + 1; other < end; other++) {
			if (strcmp(other->reason, first->reason))
				continue;
			error_describe("%s, %s", xg_error(), other->name);
			*other->reason = '\0';
		}
		error_describe("%s: %s", xg_error(), first->reason);
		separator = ";";
	}
	return candidates->err;
}

int switch_create_links(struct xdp_switch *sw)
{
	unsigned int abilities[XG_MAX_PORTS];
	struct candidates candidates = {};
	struct candidate *all = candidates.all;
	int doubtful = 0;

	for (int port = 0; port < sw->config->port_count; port++)
		if (sw->ifindex[port] && sw->attachment.links[port] < 0)
			all[candidates.count++] =
				(struct candidate){ .port = port,
						    .name = sw->config->ports[port].interface };
	if (!candidates.count)
		return 0;
	nic_read_abilities(sw->ifindex, sw->config->port_count, abilities);
	for (int i = 0; i < candidates.count; i++)
		inspect(&candidates, &all[i], abilities[all[i].port]);
	if (candidates.err)
		return describe_refusals(&candidates);

	qsort(all, candidates.count, sizeof(*all), most_doubtful_first);
	for (; doubtful < candidates.count && all[doubtful].doubt; doubtful++)
		create_link(sw, &candidates, &all[doubtful]);
	if (!candidates.err)
		for (int i = doubtful; i < candidates.count; i++)
			create_link(sw, &candidates, &all[i]);
	return candidates.err ? describe_refusals(&candidates) : 0;
}
