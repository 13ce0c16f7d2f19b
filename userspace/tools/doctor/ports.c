// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Checks of the settings of a switch's ports, and of a host's interface. */
#include <inttypes.h>
#include <linux/if_link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/sysinfo.h>

#include "common/json/fields.h"
#include "doctor.h"

/* In frames. The answers to one large batch overflow a ring of 256. */
#define SHORT_RING 1024
#define GOOD_RING 4096

static void read_port(struct port *port, const char *name)
{
	port->err = nic_read(name, &port->nic);
	port->word = shell_word(name);
}

static void check_link(struct doctor *doctor, const struct port *port)
{
	struct findings *findings = &doctor->findings;
	uint32_t mtu = port->nic.mtu, limit = xdp_mtu_limit(port);

	if (!(port->nic.flags & IFF_UP)) {
		report(findings, FAILURE, "link", "it is down");
		prescribe(findings, "ip link set dev %s up", port->word);
	} else if (!(port->nic.flags & IFF_RUNNING)) {
		report(findings, FAILURE, "link",
		       "it has no carrier; see to the cable and its other end");
	}
	if (mtu < doctor->mtu) {
		report(findings, FAILURE, "mtu", "its MTU is %u, below the fabric's %u", mtu,
		       doctor->mtu);
		prescribe(findings, "ip link set dev %s mtu %u", port->word, doctor->mtu);
	} else if (mtu > limit) {
		report(findings, FAILURE, "mtu", "its MTU is %u, but with XDP its driver takes %u",
		       mtu, limit);
		prescribe(findings, "ip link set dev %s mtu %u", port->word, limit);
	}
}

static void check_receive_ring(struct findings *findings, const struct port *port)
{
	uint32_t size = port->nic.rings.rx_pending, most = port->nic.rings.rx_max_pending;
	uint32_t wanted = size < GOOD_RING ? MIN(most, GOOD_RING) : most;

	if (port->nic.missed)
		report(findings, WARNING, size < wanted ? "ring" : "missed",
		       "it has lost %" PRIu64 " frames for want of room in its receive ring%s",
		       port->nic.missed, size < wanted ? "" : ", which can grow no more");
	else if (size < MIN(wanted, SHORT_RING))
		report(findings, WARNING, "ring",
		       "its receive ring holds only %u frames, so bursts are lost, often uncounted",
		       size);
	else
		return;
	if (size < wanted)
		prescribe(findings, "ethtool -G %s rx %u", port->word, wanted);
}

static void check_transmit_ring(struct findings *findings, const struct port *port)
{
	uint64_t dropped = get_number(port->status, "tx_dropped");
	uint32_t wanted = MIN(port->nic.rings.tx_max_pending, GOOD_RING);

	if (dropped && nic_driver_among(&port->nic, "veth") && port->probe != PROBE_PASSED &&
	    port->probe != PROBE_NOT_SENT)
		report(findings, WARNING, "redirect",
		       "it has dropped %" PRIu64
		       " redirected frames; unless it was just full, %s has GRO off",
		       dropped, get_text(port->status, "peer"));
	if (!dropped || port->nic.rings.tx_pending >= wanted)
		return;
	report(findings, WARNING, "drops",
	       "the driver has dropped %" PRIu64 " redirected frames, and its ring could be longer",
	       dropped);
	prescribe(findings, "ethtool -G %s tx %u", port->word, wanted);
}

static void check_tags(struct findings *findings, const struct port *port)
{
	enum feature_state state = nic_feature(&port->nic, "rx-vlan-hw-parse");

	if (state == FEATURE_ON) {
		report(findings, WARNING, "offload", "it hides VLAN tags from XDP");
		prescribe(findings, "ethtool -K %s rxvlan off", port->word);
	} else if (state == FEATURE_FIXED_ON && port->config->vlan) {
		report(findings, FAILURE, "offload",
		       "it always hides VLAN tags from XDP; use it untagged");
	}
}

static void check_queues(struct findings *findings, const struct port *port)
{
	const struct ethtool_channels *queues = &port->nic.queues;
	uint32_t used = queues->combined_count ?: queues->rx_count;
	uint32_t most = queues->combined_count ? queues->max_combined : queues->max_rx;
	uint32_t usable = nic_driver_among(&port->nic, "ena gve") ? MAX(most / 2, 1) : most;
	uint32_t wanted = MIN(usable, (uint32_t)get_nprocs());

	if (used > usable && !port->attached)
		report(findings, FAILURE, "queues",
		       "it uses %u of %u queues, and XDP needs half of them", used, most);
	else if (used == 1 && wanted > 1)
		report(findings, WARNING, "queues",
		       "it has one receive queue, so one CPU at a time serves it");
	else
		return;
	/* This driver keeps its queues as they are while it has a program. */
	if (port->nic.xdp_mode == XDP_ATTACHED_DRV && nic_driver_among(&port->nic, "virtio_net"))
		prescribe(
			findings,
			"xgather detach && ethtool -L %s combined %u && systemctl restart xgatherd",
			port->word, wanted);
	else if (queues->combined_count)
		prescribe(findings, "ethtool -L %s combined %u", port->word, wanted);
	else
		prescribe(findings, "ethtool -L %s rx %u tx %u", port->word, wanted, wanted);
}

static void prescribe_forwarding(struct doctor *doctor, const struct port *port)
{
	bool ipv6 = doctor->fabric->ipv6;
	char name[IF_NAMESIZE], *bridge;

	if (nic_has_address(&port->nic, ipv6)) {
		prescribe(&doctor->findings, "sysctl -w net/%s/conf/%s/forwarding=1",
			  ipv6 ? "ipv6" : "ipv4", ipv6 ? "all" : port->word);
		return;
	}
	for (int i = 0; i < doctor->config->port_count; i++) {
		if (!if_indextoname(doctor->ports[i].nic.master, name))
			continue;
		bridge = shell_word(name);
		prescribe(&doctor->findings, "ip link set dev %s master %s", port->word, bridge);
		free(bridge);
		return;
	}
}

/* A tagged port's frames are forwarded by the VLAN device above it. */
static void check_forwarding(struct doctor *doctor, const struct port *port)
{
	if (port->nic.master && !port->nic.promiscuous) {
		report(&doctor->findings, WARNING, "promiscuous",
		       "it is not promiscuous, so the NIC may filter frames for other hosts");
		prescribe(&doctor->findings, "ip link set dev %s promisc on", port->word);
	} else if (!port->nic.master && !port->nic.forwards && !port->config->vlan) {
		report(&doctor->findings, FAILURE, "forwarding",
		       "it is neither bridged nor routed; put it in a bridge, or route");
		prescribe_forwarding(doctor, port);
	}
}

static void examine_port(struct doctor *doctor, const struct port *port)
{
	check_xdp(doctor, port);
	check_tags(&doctor->findings, port);
	check_queues(&doctor->findings, port);
	check_transmit_ring(&doctor->findings, port);
	check_forwarding(doctor, port);
}

static void examine_host(struct doctor *doctor, const struct port *port)
{
	bool deaf = nic_driver_among(&port->nic, "veth") && port->nic.xdp_mode != XDP_ATTACHED_DRV;

	if (nic_feature(&port->nic, "rx-gro") != FEATURE_OFF)
		return;
	report(&doctor->findings, deaf ? FAILURE : WARNING, "gro", "GRO is off, so %s",
	       deaf ? "a veth drops every frame that a switch redirects"
		    : "each frame costs more to receive");
	prescribe(&doctor->findings, "ethtool -K %s gro on", port->word);
}

static const char *describe_success(const struct port *port)
{
	if (port->probe == PROBE_PASSED)
		return ", native XDP; it receives and redirects frames";
	if (port->probe == PROBE_SEEN)
		return ", native XDP; it receives frames, and redirects were not tried";
	return port->attached ? ", native XDP; not tried with frames" : "";
}

static void examine(struct doctor *doctor, const struct port *port,
		    void (*role)(struct doctor *doctor, const struct port *port))
{
	struct findings *findings = &doctor->findings;
	size_t before = json_object_array_length(findings->rows);

	findings->subject = port->nic.name;
	if (port->err) {
		report(findings, FAILURE, "link", "%s; 'ip -brief link' lists the interfaces",
		       strerror(-port->err));
		return;
	}
	check_link(doctor, port);
	check_receive_ring(findings, port);
	role(doctor, port);
	if (json_object_array_length(findings->rows) == before)
		report(findings, FINE, "link", "%s, MTU %u%s", port->nic.driver.driver,
		       port->nic.mtu, describe_success(port));
}

/* The ports' MTUs are then judged against the new one, so that no fix undoes another. */
static void check_fabric_mtu(struct doctor *doctor, const struct port *ports, int count)
{
	const struct port *lowest = ports;
	char *path;

	for (const struct port *port = ports; port < ports + count; port++)
		if (xdp_mtu_limit(port) < xdp_mtu_limit(lowest))
			lowest = port;
	doctor->mtu = MIN(doctor->fabric->mtu, xdp_mtu_limit(lowest));
	if (doctor->mtu == doctor->fabric->mtu)
		return;
	doctor->needs_reload = true;
	doctor->findings.subject = "fabric";
	report(&doctor->findings, FAILURE, "fabric_mtu",
	       "its MTU is %u, but %s takes at most %u; run this on every box", doctor->fabric->mtu,
	       lowest->nic.name, doctor->mtu);
	path = shell_word(doctor->path);
	prescribe(&doctor->findings, "sed -Ei 's/^(\\s*mtu\\s*[=:]\\s*)[0-9]+/\\1%u/' %s",
		  doctor->mtu, path);
	free(path);
}

void check_ports(struct doctor *doctor)
{
	int count = doctor->config->port_count, ifindexes[XG_MAX_PORTS] = {};
	unsigned int abilities[XG_MAX_PORTS];
	struct port *ports = doctor->ports;

	for (int i = 0; i < count; i++) {
		read_port(&ports[i], ports[i].config->interface);
		ifindexes[i] = ports[i].nic.ifindex;
	}
	nic_read_abilities(ifindexes, count, abilities);
	for (int i = 0; i < count; i++)
		ports[i].abilities = abilities[i];
	probe_ports(doctor);
	check_fabric_mtu(doctor, ports, count);
	for (int i = 0; i < count; i++)
		examine(doctor, &ports[i], examine_port);
	for (int i = 0; i < count; i++)
		free(ports[i].word);
}

void check_host_interface(struct doctor *doctor)
{
	struct port port = {};

	read_port(&port, doctor->interface);
	check_fabric_mtu(doctor, &port, 1);
	examine(doctor, &port, examine_host);
	free(port.word);
}
