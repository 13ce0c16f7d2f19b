// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <inttypes.h>
#include <linux/if_ether.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

#include "links.h"
#include "namespaces.h"
#include "process.h"

#define BURST_FRAMES 4
#define BURSTS_A_SECOND 2000
#define CARRIER_WAIT_NS 30000000000ULL
#define HOST_SHAPER "ifb0"

static void add_switch_end(struct lab *lab, int switch_index, int port)
{
	const struct fabric_switch *sw = &lab->fabric->switches[switch_index];

	lab->switches[switch_index].ends[port] = lab->end_count;
	lab->ends[lab->end_count++] =
		(struct lab_end){ sw->name, sw->ports[port].interface, switch_index, false };
}

void links_number(struct lab *lab)
{
	const struct fabric *fabric = lab->fabric;
	int count = fabric->host_count;

	for (int i = 0; i < fabric->switch_count; i++)
		count += fabric->switches[i].port_count;
	lab->ends = lab_need(calloc(count, sizeof(*lab->ends)));
	lab->switches = lab_need(calloc(fabric->switch_count, sizeof(*lab->switches)));
	for (int i = 0; i < fabric->host_count; i++) {
		lab->ends[lab->end_count++] =
			(struct lab_end){ fabric->hosts[i].name, LAB_HOST_INTERFACE, -1, false };
		add_switch_end(lab, fabric->hosts[i].switch_index, fabric->hosts[i].port);
	}
	for (int i = 0; i < fabric->switch_count; i++) {
		for (int port = 0; port < fabric->switches[i].port_count; port++) {
			const struct fabric_port *link = &fabric->switches[i].ports[port];

			if (link->to_host || link->peer < i)
				continue;
			add_switch_end(lab, i, port);
			add_switch_end(lab, link->peer, link->peer_port);
		}
	}
}

bool link_has_cable(const struct lab *lab, int end)
{
	return lab->options.injected || (lab->options.rate && end / 2 >= lab->fabric->host_count);
}

struct link_device link_cable_end(int end)
{
	struct link_device device = { LAB_HUB, "" };

	snprintf(device.interface, sizeof(device.interface), "c%d", end);
	return device;
}

struct link_device link_shaper(const struct lab *lab, int end)
{
	/* A host's own queue holds its sockets back, as a NIC's does. */
	if (lab->ends[end].switch_index < 0)
		return (struct link_device){ lab->ends[end].node, LAB_HOST_INTERFACE };
	if (link_has_cable(lab, end))
		return link_cable_end(end ^ 1);
	return (struct link_device){ lab->ends[end ^ 1].node, HOST_SHAPER };
}

static uint64_t burst_bytes(const struct lab_options *options)
{
	return MAX(BURST_FRAMES * (options->topology.mtu + (uint64_t)ETH_HLEN),
		   options->rate / 8 / BURSTS_A_SECOND);
}

static void write_queues(const struct lab *lab, FILE *script)
{
	if (lab->options.queues > 1)
		fprintf(script, " numrxqueues %" PRIu64 " numtxqueues %" PRIu64,
			lab->options.queues, lab->options.queues);
}

/* The kernel takes up to a second to notice the carrier of a pair whose indexes are equal. */
static void write_end(const struct lab *lab, int end, FILE *script)
{
	uint64_t burst = burst_bytes(&lab->options);

	fprintf(script, " name %s netns %s index %d mtu %u address " LINK_MAC_FORMAT,
		lab->ends[end].interface, lab->ends[end].node,
		CABLE_FIRST_IFINDEX + lab->end_count + end, lab->fabric->mtu, LINK_MAC(end));
	write_queues(lab, script);
	/* If GRO joined more than a burst, the shaper after it would cut that up again. */
	if (lab->options.rate && burst < UINT16_MAX && lab->ends[end].switch_index < 0)
		fprintf(script, " gro_max_size %" PRIu64, burst);
}

/* A cable's ends take XDP's frames through GRO, but must not merge them. */
static void write_cable_end(const struct lab *lab, int end, FILE *script)
{
	fprintf(script, "link add name %s index %d mtu %u gro_max_size 1",
		link_cable_end(end).interface, CABLE_FIRST_IFINDEX + end, lab->fabric->mtu);
	write_queues(lab, script);
	fputs(" type veth peer", script);
	write_end(lab, end, script);
	fprintf(script, "\nlink set %s up\n", link_cable_end(end).interface);
}

void links_create(const struct lab *lab)
{
	FILE *script = script_open();

	for (int end = 0; end < lab->end_count; end += 2) {
		if (link_has_cable(lab, end)) {
			write_cable_end(lab, end, script);
			write_cable_end(lab, end + 1, script);
			continue;
		}
		fputs("link add", script);
		write_end(lab, end, script);
		fputs(" type veth peer", script);
		write_end(lab, end + 1, script);
		fputc('\n', script);
		if (lab->options.rate)
			fprintf(script,
				"link add name " HOST_SHAPER " netns %s mtu %u up type ifb\n",
				lab->ends[end].node, lab->fabric->mtu);
	}
	script_run(script, LAB_HUB, "ip");
}

static bool runs_daemon(const struct lab *lab, int end)
{
	int index = lab->ends[end].switch_index;

	return index >= 0 && lab->fabric->switches[index].mode != FABRIC_MODE_PLAIN;
}

#define ETHTOOL_SET(node, interface, ...) \
	tool_run(node, (const char *[]){ "ethtool", "-K", interface, __VA_ARGS__, NULL })

/* The injector needs single frames that carry their own checksums. */
static void turn_offloads_off(const struct lab *lab, const struct lab_end *end)
{
	ETHTOOL_SET(end->node, end->interface, "gro", "on", "tso", "off", "gso", "off",
		    "tx-udp-segmentation", "off", "tx", lab->options.injected ? "off" : "on");
}

/* A veth drops what XDP sends it unless GRO is on. */
void links_set_offloads(const struct lab *lab)
{
	for (int end = 0; end < lab->end_count; end++) {
		bool cable = link_has_cable(lab, end);

		if (lab->options.offload_off || lab->options.injected)
			turn_offloads_off(lab, &lab->ends[end]);
		else if (!cable && runs_daemon(lab, end ^ 1))
			ETHTOOL_SET(lab->ends[end].node, lab->ends[end].interface, "gro", "on");
		if (cable && runs_daemon(lab, end))
			ETHTOOL_SET(LAB_HUB, link_cable_end(end).interface, "gro", "on");
		/* Otherwise veth hands frames to the CPU's backlog, and not to a receive queue. */
		if (lab->options.queues > 1)
			ETHTOOL_SET(LAB_HUB, link_cable_end(end).interface, "tso", "off");
	}
}

static void write_shaper(const struct lab *lab, int end, FILE *script)
{
	const struct lab_options *options = &lab->options;
	uint64_t frame = options->topology.mtu + ETH_HLEN;
	struct link_device shaper = link_shaper(lab, end);
	struct link_device inlet = { .interface = LAB_HOST_INTERFACE };

	fprintf(script,
		"qdisc add dev %s root tbf rate %" PRIu64 "bit burst %" PRIu64 " limit %" PRIu64
		"\n",
		shaper.interface, options->rate, burst_bytes(options), options->queue * frame);
	/* Hosts send straight into their shaper, and the injector feeds a cable's. */
	if (lab->ends[end].switch_index < 0 || options->injected)
		return;
	if (link_has_cable(lab, end))
		inlet = link_cable_end(end);
	fprintf(script, "qdisc add dev %s ingress\n", inlet.interface);
	fprintf(script,
		"filter add dev %s ingress u32 match u32 0 0 action mirred egress redirect dev %s\n",
		inlet.interface, shaper.interface);
}

void links_shape(const struct lab *lab)
{
	FILE *hub = script_open();

	for (int link = 0; link < lab->end_count / 2; link++) {
		FILE *host = script_open();

		for (int end = 2 * link; end < 2 * link + 2; end++)
			write_shaper(lab, end,
				     strcmp(link_shaper(lab, end).node, LAB_HUB) ? host : hub);
		script_run(host, lab->ends[2 * link].node, "tc");
	}
	script_run(hub, LAB_HUB, "tc");
}

static void await_carrier(const char *node, const char *interface)
{
	uint64_t deadline = lab_now_ns() + CARRIER_WAIT_NS;
	struct ifreq request = {};
	int fd;

	namespace_enter(node);
	fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", interface);
	for (;; usleep(1000)) {
		if (ioctl(fd, SIOCGIFFLAGS, &request))
			lab_die("%s of %s: %m", interface, node);
		if (request.ifr_flags & IFF_RUNNING)
			break;
		if (lab_now_ns() > deadline)
			lab_die("%s of %s does not come up", interface, node);
	}
	close(fd);
}

void link_await(const struct lab *lab, int link)
{
	for (int end = 2 * link; end < 2 * link + 2; end++) {
		await_carrier(lab->ends[end].node, lab->ends[end].interface);
		if (link_has_cable(lab, end))
			await_carrier(LAB_HUB, link_cable_end(end).interface);
	}
	namespace_enter(LAB_HUB);
}
