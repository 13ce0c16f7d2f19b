// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <arpa/inet.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "endpoint.h"
#include "error.h"

bool endpoint_is_loopback(const union endpoint *endpoint)
{
	if (endpoint_is_v6(endpoint))
		return IN6_IS_ADDR_LOOPBACK(&endpoint->v6.sin6_addr);
	return ntohl(endpoint->v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

struct address_text endpoint_address(const union endpoint *endpoint)
{
	struct address_text address;

	if (endpoint_is_v6(endpoint))
		inet_ntop(AF_INET6, &endpoint->v6.sin6_addr, address.text, sizeof(address.text));
	else
		inet_ntop(AF_INET, &endpoint->v4.sin_addr, address.text, sizeof(address.text));
	return address;
}

/* Binds or connects a new socket, and reads back its own end. */
static int open_socket(const union endpoint *endpoint, bool connected, union endpoint *own)
{
	int fd = socket(endpoint->any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0), err;
	socklen_t size = sizeof(*own);
	const int on = 1;

	if (fd < 0)
		return -errno;
	if ((!endpoint_is_v6(endpoint) ||
	     !setsockopt(fd, SOL_IPV6, IPV6_V6ONLY, &on, sizeof(on))) &&
	    !(connected ? connect : bind)(fd, &endpoint->any, size) &&
	    !getsockname(fd, &own->any, &size))
		return fd;
	err = -errno;
	close(fd);
	return err;
}

bool endpoint_is_local(const union endpoint *endpoint)
{
	union endpoint any_port = *endpoint;
	int fd;

	endpoint_set_port(&any_port, 0);
	fd = open_socket(&any_port, false, &any_port);
	return fd >= 0 && !close(fd);
}

int endpoint_bind(union endpoint *own, int rank)
{
	int fd = open_socket(own, false, own);

	if (fd >= 0)
		return fd;
	return error_set(fd, "rank %d cannot use UDP port %u of %s: %s", rank, endpoint_port(own),
			 endpoint_address(own).text, strerror(-fd));
}

int endpoint_route(const union endpoint *peer, union endpoint *source)
{
	int fd = open_socket(peer, true, source), mtu = fd;
	bool v6 = endpoint_is_v6(peer);
	socklen_t size = sizeof(mtu);

	if (fd >= 0) {
		if (getsockopt(fd, v6 ? SOL_IPV6 : SOL_IP, v6 ? IPV6_MTU : IP_MTU, &mtu, &size))
			mtu = -errno;
		close(fd);
	}
	if (mtu < 0)
		return error_set(mtu, "cannot reach %s: %s", endpoint_address(peer).text,
				 strerror(-mtu));
	endpoint_set_port(source, 0);
	return mtu;
}
