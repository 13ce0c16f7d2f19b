// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Checks of a switch's ports, and of a host's interface. */
#include <inttypes.h>
#include <linux/if_link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/sysinfo.h>

#include "common/json/fields.h"
#include "findings.h"
#include "nic.h"
#include "xg_wire.h"

/* As ethtool -i names them. */
#define REDIRECTING_DRIVERS                                                                        \
	"bnxt_en ena fsl_dpaa2_eth fsl_enetc gve hv_netvsc i40e ice igb igc ixgbe mana mlx5_core " \
	"mvneta mvpp2 qede sfc st_gmac tun veth virtio_net vmxnet3"
#define DRIVERS_WITH_XDP_QUEUES "ena gve virtio_net"

struct patient {
	struct findings *findings;
	struct nic nic;
	char *word; /* its name, for a command */
	uint32_t fabric_mtu;
	struct json_object *status;
};

static bool driver_among(const struct nic *nic, const char *drivers)
{
	char *rest = strdupa(drivers);

	while (rest)
		if (!strcmp(strsep(&rest, " "), nic->driver.driver))
			return true;
	return false;
}

static void check_link(const struct patient *p)
{
	if (!(p->nic.flags & IFF_UP)) {
		report(p->findings, FAILURE, "link", "it is down");
		prescribe(p->findings, "ip link set dev %s up", p->word);
	} else if (!(p->nic.flags & IFF_RUNNING)) {
		report(p->findings, FAILURE, "link",
		       "it has no carrier; see to the cable and its other end");
		prescribe(p->findings, "ethtool %s", p->word);
	}
	if (p->nic.mtu < p->fabric_mtu) {
		report(p->findings, FAILURE, "mtu", "its MTU is %u, below the fabric's %u",
		       p->nic.mtu, p->fabric_mtu);
		prescribe(p->findings, "ip link set dev %s mtu %u", p->word, p->fabric_mtu);
	}
}

/* Taking a program off in the wrong mode succeeds and does nothing, so the fix names the mode. */
static void check_other_program(const struct patient *p)
{
	const char *mode = p->nic.xdp_mode == XDP_ATTACHED_SKB	? "generic"
			   : p->nic.xdp_mode == XDP_ATTACHED_HW ? "offload"
								: "drv";

	if (!strcmp(p->nic.program, "xg_ingress")) {
		report(p->findings, WARNING, "xdp",
		       "it runs an xgather switch that this switch's daemon doesn't hold; start the daemon, or detach it");
		prescribe(p->findings, "xgather detach");
		return;
	}
	report(p->findings, FAILURE, "xdp", "it has another XDP program in %s mode: %s", mode,
	       *p->nic.program ? p->nic.program : "only root can tell which");
	prescribe(p->findings, "ip link set dev %s xdp%s off", p->word, mode);
}

static void check_program(const struct patient *p)
{
	if (get_number(p->status, "attached") && p->nic.xdp_mode == XDP_ATTACHED_DRV)
		return;
	if (p->nic.xdp_mode != XDP_ATTACHED_NONE) {
		check_other_program(p);
	} else if (p->status) {
		report(p->findings, FAILURE, "xdp",
		       "the switch is not attached, and some drivers then send no redirected frame either");
		prescribe(p->findings, "xgather reload");
	}
	if (!driver_among(&p->nic, REDIRECTING_DRIVERS)) {
		report(p->findings, WARNING, "driver",
		       "driver '%s' is not known to redirect frames in native XDP; use another NIC or a newer driver",
		       p->nic.driver.driver);
		prescribe(p->findings, "ethtool -i %s", p->word);
	}
	if (p->nic.mtu > XG_MAX_PACKET && !driver_among(&p->nic, "veth")) {
		report(p->findings, WARNING, "jumbo",
		       "at MTU %u, only a driver with multi-buffer XDP will take the switch",
		       p->nic.mtu);
		prescribe(p->findings, "ip link set dev %s mtu %u", p->word,
			  MIN(p->fabric_mtu, XG_MAX_PACKET));
	}
}

static void check_offloads(const struct patient *p)
{
	static const struct {
		const char *feature;
		const char *harm;
	} offloads[] = {
		{ "rx-lro", "joins frames before XDP sees them" },
		{ "rx-gro-hw", "joins frames before XDP sees them" },
		{ "rx-vlan-hw-parse", "hides VLAN tags from XDP" },
	};

	for (size_t i = 0; i < sizeof(offloads) / sizeof(*offloads); i++) {
		if (!nic_has(&p->nic, offloads[i].feature))
			continue;
		report(p->findings, WARNING, "offload", "%s is on, which %s", offloads[i].feature,
		       offloads[i].harm);
		prescribe(p->findings, "ethtool -K %s %s off", p->word, offloads[i].feature);
	}
}

static void check_queues(const struct patient *p)
{
	const struct ethtool_channels *queues = &p->nic.queues;
	uint32_t used = queues->combined_count ?: queues->rx_count;
	uint32_t most = queues->combined_count ? queues->max_combined : queues->max_rx;
	bool spares = driver_among(&p->nic, DRIVERS_WITH_XDP_QUEUES);
	uint32_t usable = spares ? MAX(most / 2, 1) : most,
		 wanted = MIN(usable, (uint32_t)get_nprocs());

	if (used > usable)
		report(p->findings, WARNING, "queues",
		       "it uses %u of %u queues, and XDP wants half of them", used, most);
	else if (used == 1 && wanted > 1)
		report(p->findings, WARNING, "queues",
		       "it has one receive queue, so one CPU at a time serves it");
	else
		return;
	if (queues->combined_count)
		prescribe(p->findings, "ethtool -L %s combined %u", p->word, wanted);
	else
		prescribe(p->findings, "ethtool -L %s rx %u tx %u", p->word, wanted, wanted);
}

static void check_forwarding(const struct patient *p)
{
	if (p->nic.enslaved && !p->nic.promiscuous) {
		report(p->findings, WARNING, "promiscuous",
		       "it is not promiscuous, so the NIC may filter frames for other hosts");
		prescribe(p->findings, "ip link set dev %s promisc on", p->word);
	} else if (!p->nic.enslaved && !p->nic.forwards) {
		report(p->findings, FAILURE, "forwarding",
		       "it is neither bridged nor routed; put it in a bridge, or route");
		prescribe(p->findings, "sysctl -w net/ipv4/conf/%s/forwarding=1", p->word);
	}
}

static void check_driver_drops(const struct patient *p)
{
	uint64_t dropped = get_number(p->status, "tx_dropped");

	if (!dropped)
		return;
	if (driver_among(&p->nic, "veth")) {
		report(p->findings, WARNING, "drops",
		       "veth dropped %" PRIu64
		       " redirected frames; unless it was just full, run this at %s",
		       dropped, get_text(p->status, "peer"));
		prescribe(p->findings, "ethtool -K ITS_INTERFACE gro on");
	} else {
		report(p->findings, WARNING, "drops",
		       "the driver dropped %" PRIu64 " redirected frames; a longer ring may help",
		       dropped);
		prescribe(p->findings, "ethtool -G %s tx 4096", p->word);
	}
}

static void examine_port(const struct patient *p)
{
	check_program(p);
	check_offloads(p);
	check_queues(p);
	check_forwarding(p);
	check_driver_drops(p);
}

static void examine_host(const struct patient *p)
{
	bool deaf = driver_among(&p->nic, "veth") && p->nic.xdp_mode != XDP_ATTACHED_DRV;

	if (nic_has(&p->nic, "rx-gro"))
		return;
	report(p->findings, deaf ? FAILURE : WARNING, "gro", "GRO is off, so %s",
	       deaf ? "a veth drops every frame that a switch redirects"
		    : "each frame costs more to receive");
	prescribe(p->findings, "ethtool -K %s gro on", p->word);
}

static void examine(struct patient *p, const char *name, void (*role)(const struct patient *p))
{
	size_t before = json_object_array_length(p->findings->rows);
	int err = nic_read(name, &p->nic);

	p->findings->subject = name;
	p->word = shell_word(name);
	if (err) {
		report(p->findings, FAILURE, "link", "%s; choose among those that this lists",
		       strerror(-err));
		prescribe(p->findings, "ip -brief link");
	} else {
		check_link(p);
		role(p);
	}
	if (json_object_array_length(p->findings->rows) == before)
		report(p->findings, FINE, "link", "%s, MTU %u%s", p->nic.driver.driver, p->nic.mtu,
		       p->status ? ", native XDP" : "");
	free(p->word);
}

void check_port(struct findings *findings, const char *name, uint32_t mtu,
		struct json_object *status)
{
	examine(&(struct patient){ findings, .fabric_mtu = mtu, .status = status }, name,
		examine_port);
}

void check_host_interface(struct findings *findings, const char *name, uint32_t mtu)
{
	examine(&(struct patient){ findings, .fabric_mtu = mtu }, name, examine_host);
}
