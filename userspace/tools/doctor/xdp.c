// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Checks that a port will take the switch, and that the switch works on it. */
#include <bpf/bpf.h>
#include <linux/if_link.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "common/json/fields.h"
#include "doctor.h"
#include "xg_wire.h"

#define INTEL_BUFFER_MTU 3000

uint32_t xdp_mtu_limit(const struct port *port)
{
	const struct nic *nic = &port->nic;
	uint32_t limit = XG_MAX_PACKET;

	/* The last two take several buffers on Linux 6.1 too, where a driver can't say so. */
	if (!(port->abilities & NIC_RUNS_XDP) || port->abilities & NIC_MULTI_BUFFER ||
	    nic_driver_among(nic, "bnxt_en veth"))
		return nic->max_mtu ?: UINT32_MAX;
	if (nic_driver_among(nic, "i40e ice igb ixgbe"))
		limit = INTEL_BUFFER_MTU;
	else if (nic_driver_among(nic, "igc"))
		limit = ETH_DATA_LEN;
	if (nic->xdp_mode == XDP_ATTACHED_DRV)
		limit = MAX(limit, nic->mtu);
	return MIN(limit, nic->max_mtu ?: limit);
}

/* The id of the BPF link that holds the interface's program, or 0. */
static uint32_t find_link(const struct nic *nic)
{
	for (uint32_t id = 0; !bpf_link_get_next_id(id, &id);) {
		struct bpf_link_info link = {};
		uint32_t size = sizeof(link);
		int fd = bpf_link_get_fd_by_id(id);

		if (fd < 0)
			continue;
		bpf_obj_get_info_by_fd(fd, &link, &size);
		close(fd);
		if (link.type == BPF_LINK_TYPE_XDP && link.prog_id == nic->program_id &&
		    link.xdp.ifindex == (uint32_t)nic->ifindex)
			return id;
	}
	return 0;
}

/* The second name is that of release 0.2.0. */
static bool has_a_switch(const struct nic *nic)
{
	return !strcmp(nic->program, "xg_entry") || !strcmp(nic->program, "xg_ingress");
}

/* Taking a program off in the wrong mode succeeds and does nothing, so the fix names the mode. */
static void check_other_program(struct findings *findings, const struct port *port)
{
	const struct nic *nic = &port->nic;
	const char *mode = nic->xdp_mode == XDP_ATTACHED_SKB  ? "generic"
			   : nic->xdp_mode == XDP_ATTACHED_HW ? "offload"
							      : "drv";
	uint32_t link = find_link(nic);

	if (has_a_switch(nic)) {
		if (!port->status)
			report(findings, WARNING, "xdp",
			       "an xgather switch is on it, which the daemon takes over if its own has ended");
		return;
	}
	report(findings, FAILURE, "xdp", "it has another XDP program in %s mode: %s", mode,
	       *nic->program ? nic->program : "only root can tell which");
	if (link)
		prescribe(findings, "bpftool link detach id %u", link);
	else if (*nic->program)
		prescribe(findings, "ip link set dev %s xdp%s off", port->word, mode);
}

/* A driver that has taken the switch has seen to these itself. */
static void check_joining(struct findings *findings, const struct port *port)
{
	static const char *const features[] = { "rx-lro", "rx-gro-hw" };

	for (size_t i = 0; i < sizeof(features) / sizeof(*features); i++) {
		enum feature_state state = nic_feature(&port->nic, features[i]);

		if (state == FEATURE_FIXED_ON) {
			report(findings, FAILURE, "offload",
			       "%s joins frames before XDP sees them, and can't be turned off%s",
			       features[i],
			       nic_driver_among(&port->nic, "virtio_net")
				       ? "; give the device ctrl_guest_offloads=on"
				       : "");
		} else if (state == FEATURE_ON && !nic_driver_among(&port->nic, "virtio_net")) {
			report(findings, WARNING, "offload",
			       "%s is on, with which drivers may refuse XDP", features[i]);
			prescribe(findings, "ethtool -K %s %s off", port->word, features[i]);
		}
	}
}

static void check_readiness(struct findings *findings, const struct port *port)
{
	const char *driver = port->nic.driver.driver;
	bool guarded = port->nic.xdp_mode == XDP_ATTACHED_SKB && has_a_switch(&port->nic);

	if (port->nic.xdp_mode != XDP_ATTACHED_NONE && !guarded)
		check_other_program(findings, port);
	else if (port->abilities && !(port->abilities & NIC_RUNS_XDP))
		report(findings, FAILURE, "driver",
		       "driver '%s' has no native XDP; use another NIC", driver);
	else if (port->abilities && !(port->abilities & NIC_SENDS_REDIRECTED))
		report(findings, FAILURE, "driver",
		       "driver '%s' cannot send redirected frames; use another NIC", driver);
	else
		check_joining(findings, port);
}

static void check_probe(struct findings *findings, const struct port *port)
{
	const char *peer = get_text(port->status, "peer");

	if (port->probe == PROBE_NO_NEIGHBOUR && port->config->to_host) {
		report(findings, WARNING, "neighbour",
		       "%s doesn't answer here; it is off, lacks its address, or is cabled elsewhere",
		       peer);
	} else if (port->probe == PROBE_NOT_SENT && nic_driver_among(&port->nic, "veth")) {
		report(findings, FAILURE, "redirect",
		       "redirected frames don't reach %s; turn GRO on at that end of the veth",
		       peer);
	} else if (port->probe == PROBE_NOT_SENT) {
		report(findings, FAILURE, "redirect",
		       "the kernel's frames reach %s, but redirected ones don't; use another NIC",
		       peer);
	} else if (port->probe == PROBE_NOT_SEEN) {
		report(findings, FAILURE, "ingress",
		       "the driver took the switch, but shows it no frame; %s",
		       nic_driver_among(&port->nic, "virtio_net") ? "give the device mrg_rxbuf=on"
								  : "use another NIC");
	}
}

void check_xdp(struct doctor *doctor, const struct port *port)
{
	if (port->attached) {
		check_probe(&doctor->findings, port);
		return;
	}
	doctor->needs_reload = true;
	check_readiness(&doctor->findings, port);
}
