// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "ports.h"

#include <err.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

static bool named_earlier(const struct fabric *fabric, int index, const char *interface)
{
	for (int i = 0; i < index; i++)
		for (int port = 0; port < fabric->switches[i].port_count; port++)
			if (!strcmp(fabric->switches[i].ports[port].interface, interface))
				return true;
	return false;
}

static void add_pair(FILE *ip, const char *name, int number, uint32_t mtu, bool up)
{
	fprintf(ip, "link add name %s type veth peer name " PORT_PEER_FORMAT "\n", name, number);
	if (up)
		fprintf(ip, "link set %s mtu %u up\nlink set " PORT_PEER_FORMAT " mtu %u up\n",
			name, mtu, number, mtu);
}

void private_ports(const struct fabric *fabric, bool up)
{
	int pairs = 0;
	FILE *ip;

	if (unshare(CLONE_NEWNET))
		err(EXIT_FAILURE, "needs root to make a network namespace; try sudo");
	ip = popen("PATH=$PATH:/usr/sbin ip -batch -", "w");
	for (int i = 0; ip && i < fabric->switch_count; i++) {
		for (int port = 0; port < fabric->switches[i].port_count; port++) {
			const char *name = fabric->switches[i].ports[port].interface;

			if (!named_earlier(fabric, i, name))
				add_pair(ip, name, pairs++, fabric->mtu, up);
		}
	}
	if (!ip || pclose(ip))
		errx(EXIT_FAILURE, "ip could not make the switch's ports");
}
