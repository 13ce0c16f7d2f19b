// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "nic.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <ifaddrs.h>
#include <limits.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

#include "common/netlink/netlink.h"

#define MAX_FEATURES 256 /* Linux has about 64 */

long read_setting(const char *path)
{
	FILE *file = fopen(path, "re");
	char text[32];
	long value = file && fgets(text, sizeof(text), file) ? strtol(text, NULL, 10) : -1;

	if (file)
		fclose(file);
	return value;
}

/* Any socket will do, and the daemon may open no IP socket. */
static int ask_driver(const struct nic *nic, void *question)
{
	int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0), err;
	struct ifreq request = { .ifr_data = question };

	if (fd < 0)
		return -errno;
	snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", nic->name);
	err = ioctl(fd, SIOCETHTOOL, &request) < 0 ? -errno : 0;
	close(fd);
	return err;
}

static enum feature_state state_of(const struct ethtool_get_features_block *block, uint32_t bit)
{
	if (!(block->active >> bit & 1))
		return FEATURE_OFF;
	return block->available >> bit & 1 ? FEATURE_ON : FEATURE_FIXED_ON;
}

enum feature_state nic_feature(const struct nic *nic, const char *feature)
{
	union {
		struct ethtool_gfeatures head;
		char room[sizeof(struct ethtool_gfeatures) +
			  MAX_FEATURES / 32 * sizeof(struct ethtool_get_features_block)];
	} states = { .head = { .cmd = ETHTOOL_GFEATURES, .size = MAX_FEATURES / 32 } };
	union {
		struct ethtool_gstrings head;
		char room[sizeof(struct ethtool_gstrings) + (size_t)MAX_FEATURES * ETH_GSTRING_LEN];
	} list = { .head = { .cmd = ETHTOOL_GSTRINGS, .string_set = ETH_SS_FEATURES } };

	/* The first answer says how long the second will be. */
	if (ask_driver(nic, &states) || states.head.size > MAX_FEATURES / 32 ||
	    ask_driver(nic, &list))
		return FEATURE_OFF;
	for (uint32_t i = 0; i < list.head.len; i++)
		if (!strncmp((const char *)list.head.data + (size_t)i * ETH_GSTRING_LEN, feature,
			     ETH_GSTRING_LEN))
			return state_of(&states.head.features[i / 32], i % 32);
	return FEATURE_OFF;
}

static int take_link(const struct nlmsghdr *message, void *context)
{
	const struct ifinfomsg *link = mnl_nlmsg_get_payload(message);
	const struct nlattr *mac = netlink_attribute(message, sizeof(*link), IFLA_ADDRESS);
	const struct nlattr *counts = netlink_attribute(message, sizeof(*link), IFLA_STATS64);
	struct rtnl_link_stats64 stats = {};
	struct nic *nic = context;

	if (mac && mnl_attr_get_payload_len(mac) == ETH_ALEN)
		memcpy(nic->mac, mnl_attr_get_payload(mac), ETH_ALEN);
	if (counts)
		memcpy(&stats, mnl_attr_get_payload(counts),
		       MIN(sizeof(stats), mnl_attr_get_payload_len(counts)));
	/* Drivers differ in which they use, and some count a frame in two. */
	nic->missed = MAX(stats.rx_missed_errors, MAX(stats.rx_fifo_errors, stats.rx_over_errors));
	nic->flags = link->ifi_flags;
	nic->mtu = netlink_number(message, sizeof(*link), IFLA_MTU);
	nic->max_mtu = netlink_number(message, sizeof(*link), IFLA_MAX_MTU);
	nic->master = (int)netlink_number(message, sizeof(*link), IFLA_MASTER);
	nic->promiscuous = netlink_number(message, sizeof(*link), IFLA_PROMISCUITY);
	return MNL_CB_OK;
}

static void read_program(struct nic *nic, int ifindex)
{
	LIBBPF_OPTS(bpf_xdp_query_opts, attached);
	struct bpf_prog_info program = {};
	uint32_t size = sizeof(program);
	int fd;

	if (bpf_xdp_query(ifindex, 0, &attached))
		return;
	nic->xdp_mode = attached.attach_mode;
	nic->program_id = attached.prog_id;
	fd = bpf_prog_get_fd_by_id(attached.prog_id);
	if (fd < 0)
		return;
	if (!bpf_obj_get_info_by_fd(fd, &program, &size))
		memcpy(nic->program, program.name, sizeof(nic->program));
	close(fd);
}

static bool forwards(const char *family, const char *name)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "/proc/sys/net/%s/conf/%s/forwarding", family, name);
	return read_setting(path) > 0;
}

bool nic_driver_among(const struct nic *nic, const char *drivers)
{
	char *rest = strdupa(drivers);

	while (rest)
		if (!strcmp(strsep(&rest, " "), nic->driver.driver))
			return true;
	return false;
}

bool nic_has_address(const struct nic *nic, bool ipv6)
{
	struct ifaddrs *all;
	bool found = false;

	if (getifaddrs(&all))
		return false;
	for (const struct ifaddrs *one = all; one && !found; one = one->ifa_next)
		found = !strcmp(one->ifa_name, nic->name) && one->ifa_addr &&
			one->ifa_addr->sa_family == (ipv6 ? AF_INET6 : AF_INET) &&
			!(ipv6 && ((const struct sockaddr_in6 *)one->ifa_addr)->sin6_scope_id);
	freeifaddrs(all);
	return found;
}

int nic_read(const char *name, struct nic *nic)
{
	struct netlink_request request;
	struct ifinfomsg *link = netlink_begin(&request, RTM_GETLINK, NLM_F_ACK, sizeof(*link));

	*nic = (struct nic){ .name = name,
			     .driver.cmd = ETHTOOL_GDRVINFO,
			     .queues.cmd = ETHTOOL_GCHANNELS,
			     .rings.cmd = ETHTOOL_GRINGPARAM };
	link->ifi_index = nic->ifindex = (int)if_nametoindex(name);
	if (!link->ifi_index)
		return -errno;
	nic->forwards = forwards("ipv4", name) || forwards("ipv6", name);
	ask_driver(nic, &nic->driver);
	ask_driver(nic, &nic->queues);
	ask_driver(nic, &nic->rings);
	read_program(nic, link->ifi_index);
	return netlink_ask(&request, take_link, nic);
}
