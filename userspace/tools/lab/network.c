// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Builds the fabric's namespaces and brings them up, in order. */
#include "links.h"
#include "namespaces.h"
#include "process.h"

/* With no link-local addresses, interfaces solicit nothing. */
static void enable_ipv6(const char *forwarding)
{
	namespace_set("ipv6/conf/default/addr_gen_mode", "1");
	namespace_set("ipv6/conf/default/disable_ipv6", "0");
	namespace_set("ipv6/conf/default/hop_limit", "255");
	namespace_set("ipv6/conf/all/forwarding", forwarding);
}

static void create_namespaces(const struct lab *lab)
{
	for (int i = 0; i < lab->fabric->host_count; i++) {
		namespace_create(lab->fabric->hosts[i].name);
		if (lab->fabric->ipv6)
			enable_ipv6("0");
	}
	for (int i = 0; i < lab->fabric->switch_count; i++) {
		namespace_create(lab->fabric->switches[i].name);
		namespace_set("ipv4/ip_forward", forwarding_is_routed(lab) ? "1" : "0");
		if (lab->fabric->ipv6 && forwarding_is_routed(lab))
			enable_ipv6("1");
	}
	namespace_enter(LAB_HUB);
	namespaces_guard();
}

static void start_host(const struct lab *lab, int host)
{
	FILE *script = script_open();

	fputs("link set lo up\nlink set " LAB_HOST_INTERFACE " up\n", script);
	forwarding_write_host(lab, host, script);
	script_run(script, lab->fabric->hosts[host].name, "ip");
}

static void start_switch(const struct lab *lab, int index)
{
	const struct fabric_switch *sw = &lab->fabric->switches[index];
	bool routed = forwarding_is_routed(lab);
	FILE *script = script_open();

	fputs("link set lo up\n", script);
	if (!routed)
		fputs("link add name br0 up type bridge mcast_snooping 0\n", script);
	for (int port = 0; port < sw->port_count; port++)
		fprintf(script, "link set %s up%s\n", sw->ports[port].interface,
			routed ? "" : " master br0");
	if (routed)
		forwarding_write_router(lab, index, script);
	script_run(script, sw->name, "ip");
	if (routed)
		return;
	script = script_open();
	forwarding_write_bridge(lab, index, script);
	script_run(script, sw->name, "bridge");
}

void network_build(struct lab *lab)
{
	links_number(lab);
	create_namespaces(lab);
	links_create(lab);
	links_set_offloads(lab);
	if (lab->options.rate)
		links_shape(lab);
	if (lab->options.injected)
		faults_start(lab);
	for (int i = 0; i < lab->fabric->host_count; i++)
		start_host(lab, i);
	for (int i = 0; i < lab->fabric->switch_count; i++)
		start_switch(lab, i);
	for (int link = 0; link < lab->end_count / 2; link++)
		link_await(lab, link);
}

/* The link's second end is always a switch's port, which loses its routes while it is down. */
void network_set_link(const struct lab *lab, int link, bool up)
{
	struct lab_end *end = &lab->ends[2 * link + 1];
	FILE *script = script_open();

	end->down = !up;
	fprintf(script, "link set %s %s\n", end->interface, up ? "up" : "down");
	if (up && forwarding_is_routed(lab))
		forwarding_write_router(lab, end->switch_index, script);
	script_run(script, end->node, "ip");
	if (up)
		link_await(lab, link);
}
