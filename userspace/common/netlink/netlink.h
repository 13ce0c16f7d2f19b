/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Questions to the kernel's routing socket. */
#ifndef XG_NETLINK_H
#define XG_NETLINK_H

#include <libmnl/libmnl.h>
#include <linux/rtnetlink.h>

struct netlink_request {
	struct nlmsghdr header;
	char room[256];
};

/* Returns the request's fixed part, zeroed. */
void *netlink_begin(struct netlink_request *request, uint16_t type, uint16_t flags, size_t size);

/* Hands each answer to take, which may be NULL. Returns 0 or a negative errno. */
int netlink_ask(struct netlink_request *request, mnl_cb_t take, void *context);

/* These return NULL, or 0, if there is no such attribute. Size is that of the fixed part. */
const struct nlattr *netlink_attribute(const struct nlmsghdr *message, size_t size, uint16_t type);
const struct nlattr *netlink_nested(const struct nlattr *nest, uint16_t type);
uint32_t netlink_number(const struct nlmsghdr *message, size_t size, uint16_t type);

/* A socket that hears of changes to links, routes and neighbours, or NULL with errno set. */
struct mnl_socket *netlink_subscribe(void);

/* Hands each waiting notification to take. Returns false if some were lost. */
bool netlink_read_notifications(struct mnl_socket *socket, mnl_cb_t take, void *context);

#endif
