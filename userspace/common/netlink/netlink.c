// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "netlink.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#define BUFFER_BYTES 32768 /* the most that the kernel puts in one part of a dump */

void *netlink_begin(struct netlink_request *request, uint16_t type, uint16_t flags, size_t size)
{
	struct nlmsghdr *header;

	*request = (struct netlink_request){};
	header = mnl_nlmsg_put_header(request);
	header->nlmsg_type = type;
	header->nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK | flags;
	return mnl_nlmsg_put_extra_header(header, size);
}

/* A refusal comes in a datagram of its own. */
static void note_reason(struct netlink_request *request, const struct nlmsghdr *answer)
{
	const struct nlattr *reason =
		answer->nlmsg_type == NLMSG_ERROR
			? netlink_attribute(answer, sizeof(struct nlmsgerr), NLMSGERR_ATTR_MSG)
			: NULL;

	if (reason)
		snprintf(request->reason, sizeof(request->reason), "%s", mnl_attr_get_str(reason));
}

int netlink_ask(struct netlink_request *request, mnl_cb_t take, void *context)
{
	struct mnl_socket *socket = mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC);
	_Alignas(struct nlmsghdr) char buffer[BUFFER_BYTES];
	int status = MNL_CB_OK, on = 1;

	if (!socket)
		return -errno;
	if (mnl_socket_setsockopt(socket, NETLINK_EXT_ACK, &on, sizeof(on)) ||
	    mnl_socket_setsockopt(socket, NETLINK_CAP_ACK, &on, sizeof(on)) ||
	    mnl_socket_sendto(socket, request, request->header.nlmsg_len) < 0)
		status = MNL_CB_ERROR;
	while (status == MNL_CB_OK) {
		ssize_t bytes = mnl_socket_recvfrom(socket, buffer, sizeof(buffer));

		if (bytes > 0)
			note_reason(request, (const struct nlmsghdr *)buffer);
		status = bytes < 0 ? MNL_CB_ERROR : mnl_cb_run(buffer, bytes, 0, 0, take, context);
	}
	status = status == MNL_CB_ERROR ? -errno : 0;
	mnl_socket_close(socket);
	return status;
}

static const struct nlattr *find(const struct nlattr *attribute, const char *end, uint16_t type)
{
	for (; mnl_attr_ok(attribute, (int)(end - (const char *)attribute));
	     attribute = mnl_attr_next(attribute))
		if (mnl_attr_get_type(attribute) == type)
			return attribute;
	return NULL;
}

const struct nlattr *netlink_attribute(const struct nlmsghdr *message, size_t size, uint16_t type)
{
	return find(mnl_nlmsg_get_payload_offset(message, size),
		    mnl_nlmsg_get_payload_tail(message), type);
}

const struct nlattr *netlink_nested(const struct nlattr *nest, uint16_t type)
{
	if (!nest)
		return NULL;
	return find(mnl_attr_get_payload(nest), (const char *)nest + mnl_attr_get_len(nest), type);
}

uint32_t netlink_number(const struct nlmsghdr *message, size_t size, uint16_t type)
{
	const struct nlattr *attribute = netlink_attribute(message, size, type);

	return attribute ? mnl_attr_get_u32(attribute) : 0;
}

struct hop {
	struct in6_addr *address;
	int ifindex;
};

static int take_route(const struct nlmsghdr *message, void *context)
{
	const struct nlattr *gateway =
		netlink_attribute(message, sizeof(struct rtmsg), RTA_GATEWAY);
	struct hop *hop = context;

	hop->ifindex = (int)netlink_number(message, sizeof(struct rtmsg), RTA_OIF);
	if (gateway)
		memcpy(hop->address, mnl_attr_get_payload(gateway),
		       mnl_attr_get_payload_len(gateway));
	return MNL_CB_OK;
}

int netlink_next_hop(bool ipv6, struct in6_addr *address, int *ifindex)
{
	struct netlink_request request;
	struct rtmsg *route = netlink_begin(&request, RTM_GETROUTE, 0, sizeof(*route));
	struct hop hop = { .address = address };
	int err;

	route->rtm_family = ipv6 ? AF_INET6 : AF_INET;
	mnl_attr_put(&request.header, RTA_DST, ipv6 ? sizeof(*address) : sizeof(struct in_addr),
		     address);
	err = netlink_ask(&request, take_route, &hop);
	*ifindex = hop.ifindex;
	return err;
}

struct mnl_socket *netlink_subscribe(void)
{
	const unsigned int groups =
		RTMGRP_LINK | RTMGRP_NEIGH | RTMGRP_IPV4_ROUTE | RTMGRP_IPV6_ROUTE;
	struct mnl_socket *socket = mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC | SOCK_NONBLOCK);

	if (!socket || !mnl_socket_bind(socket, groups, MNL_SOCKET_AUTOPID))
		return socket;
	mnl_socket_close(socket);
	return NULL;
}

bool netlink_read_notifications(struct mnl_socket *socket, mnl_cb_t take, void *context)
{
	_Alignas(struct nlmsghdr) char buffer[BUFFER_BYTES];
	ssize_t bytes;

	while ((bytes = mnl_socket_recvfrom(socket, buffer, sizeof(buffer))) > 0)
		mnl_cb_run(buffer, bytes, 0, 0, take, context);
	return errno == EAGAIN;
}
