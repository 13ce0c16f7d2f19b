/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Questions to the kernel's routing socket. */
#ifndef XG_NETLINK_H
#define XG_NETLINK_H

#include <libmnl/libmnl.h>
#include <linux/rtnetlink.h>
#include <netinet/in.h>

#define NETLINK_REASON_SIZE 160

struct netlink_request {
	struct nlmsghdr header;
	char room[256];
	char reason[NETLINK_REASON_SIZE]; /* the words of a refusal, if the kernel gave any */
};

/* Returns the request's fixed part, zeroed. */
void *netlink_begin(struct netlink_request *request, uint16_t type, uint16_t flags, size_t size);

/* Hands each answer to take, which may be NULL. Returns 0 or a negative errno. */
int netlink_ask(struct netlink_request *request, mnl_cb_t take, void *context);

/* These return NULL, or 0, if there is no such attribute. Size is that of the fixed part. */
const struct nlattr *netlink_attribute(const struct nlmsghdr *message, size_t size, uint16_t type);
const struct nlattr *netlink_nested(const struct nlattr *nest, uint16_t type);
uint32_t netlink_number(const struct nlmsghdr *message, size_t size, uint16_t type);

/* Turns a destination into the next hop towards it. An IPv4 address takes the first four bytes. */
int netlink_next_hop(bool ipv6, struct in6_addr *address, int *ifindex);

/* A socket that hears of changes to links, routes and neighbours, or NULL with errno set. */
struct mnl_socket *netlink_subscribe(void);

/* Hands each waiting notification to take. Returns false if some were lost. */
bool netlink_read_notifications(struct mnl_socket *socket, mnl_cb_t take, void *context);

#endif
