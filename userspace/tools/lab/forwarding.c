// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * What the kernels of hosts and switches need to carry traffic along routes_out_port(). Every
 * entry is static: nothing is flooded, no fault can hit ARP, and no table's limit applies.
 */
#include <arpa/inet.h>

#include "links.h"

static const struct family {
	const char *network;
	const char *address_suffix;
	const char *gateway; /* stands for the switch at the far end of any link */
} families[] = {
	{ "10.0.0.0/16", "/16", "10.1.0.1" },
	{ TOPOLOGY_IPV6_PREFIX "/64", "/64 nodad", "fe80::1" },
};

bool forwarding_is_routed(const struct lab *lab)
{
	return lab->end_count / 2 >= lab->fabric->host_count + lab->fabric->switch_count;
}

static const char *address_of(const struct lab *lab, int host)
{
	static char text[INET6_ADDRSTRLEN];

	return fabric_address(lab->fabric, host, text);
}

static void write_neighbour(const char *address, const char *interface, int end, FILE *script)
{
	fprintf(script, "neigh replace %s dev %s nud permanent lladdr " LINK_MAC_FORMAT "\n",
		address, interface, LINK_MAC(end));
}

void forwarding_write_host(const struct lab *lab, int host, FILE *script)
{
	const struct family *family = &families[lab->fabric->ipv6];

	fprintf(script, "address add %s%s dev " LAB_HOST_INTERFACE " noprefixroute\n",
		address_of(lab, host), family->address_suffix);
	fprintf(script, "route add %s dev " LAB_HOST_INTERFACE, family->network);
	if (forwarding_is_routed(lab)) {
		fprintf(script, " via %s onlink\n", family->gateway);
		write_neighbour(family->gateway, LAB_HOST_INTERFACE, 2 * host + 1, script);
		return;
	}
	fputc('\n', script);
	for (int peer = 0; peer < lab->fabric->host_count; peer++)
		if (peer != host)
			write_neighbour(address_of(lab, peer), LAB_HOST_INTERFACE, 2 * peer,
					script);
}

/* Covers the ports that are up, and may be repeated. */
void forwarding_write_router(const struct lab *lab, int switch_index, FILE *script)
{
	const struct fabric_switch *sw = &lab->fabric->switches[switch_index];
	const char *gateway = families[lab->fabric->ipv6].gateway;
	const int *ends = lab->switches[switch_index].ends;

	for (int i = 0; i < sw->port_count; i++)
		write_neighbour(sw->ports[i].to_host ? address_of(lab, sw->ports[i].peer) : gateway,
				sw->ports[i].interface, ends[i] ^ 1, script);
	for (int host = 0; host < lab->fabric->host_count; host++) {
		int port = routes_out_port(lab->routes, switch_index, host);

		if (lab->ends[ends[port]].down)
			continue;
		fprintf(script, "route replace %s dev %s", address_of(lab, host),
			sw->ports[port].interface);
		if (!sw->ports[port].to_host)
			fprintf(script, " via %s onlink", gateway);
		fputc('\n', script);
	}
}

void forwarding_write_bridge(const struct lab *lab, int switch_index, FILE *script)
{
	const struct fabric_port *ports = lab->fabric->switches[switch_index].ports;

	for (int host = 0; host < lab->fabric->host_count; host++)
		fprintf(script, "fdb replace " LINK_MAC_FORMAT " dev %s master static\n",
			LINK_MAC(2 * host),
			ports[routes_out_port(lab->routes, switch_index, host)].interface);
}
