// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Puts a switch on its ports with BPF links, which never replace another's program. */
#include <bpf/bpf.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/if_link.h>
#include <unistd.h>

#include "switch.h"

/* Interface indexes repeat across namespaces, so we also compare the attached program. */
static bool link_is_on(int link, int ifindex)
{
	struct bpf_link_info info = {};
	uint32_t size = sizeof(info), program;

	return link >= 0 && !bpf_obj_get_info_by_fd(link, &info, &size) &&
	       info.xdp.ifindex == (uint32_t)ifindex &&
	       !bpf_xdp_query_id(ifindex, XDP_FLAGS_DRV_MODE, &program) && program == info.prog_id;
}

static int create_link(struct xdp_switch *sw, int port)
{
	LIBBPF_OPTS(bpf_link_create_opts, native, .flags = XDP_FLAGS_DRV_MODE);
	const char *name = sw->config->ports[port].interface;
	int link = bpf_link_create(bpf_program__fd(sw->bpf->progs.xg_ingress), sw->ifindex[port],
				   BPF_XDP, &native);

	if (link == -EBUSY || link == -EEXIST)
		return error_system(link, "%s already has an XDP program", name);
	if (link < 0)
		return error_system(link, "cannot attach to %s in native XDP mode", name);
	sw->links[port] = link;
	return 0;
}

static int hold_link(struct xdp_switch *sw, int port, const int *old_links)
{
	for (int i = 0; old_links && i < XG_MAX_PORTS; i++) {
		if (!link_is_on(old_links[i], sw->ifindex[port]))
			continue;
		sw->links[port] = fcntl(old_links[i], F_DUPFD_CLOEXEC, 0);
		return sw->links[port] < 0 ? error_system(-errno, "cannot hold a link") : 0;
	}
	return create_link(sw, port);
}

int switch_take_over(struct xdp_switch *sw)
{
	int program = bpf_program__fd(sw->bpf->progs.xg_ingress);

	for (int port = 0; port < sw->config->port_count; port++) {
		int err = sw->links[port] < 0 ? 0 : bpf_link_update(sw->links[port], program, NULL);

		/* If the interface has just gone, its netlink notification is still to come. */
		if (err && err != -ENOLINK)
			return error_system(err, "cannot replace the program on %s",
					    sw->config->ports[port].interface);
	}
	return 0;
}

int switch_hold_ports(struct xdp_switch *sw, const int *old_links)
{
	int err = 0;

	for (int port = 0; port < sw->config->port_count; port++)
		if (sw->ifindex[port])
			err = hold_link(sw, port, old_links) ?: err;
	return err;
}

int switch_attach(struct xdp_switch *sw)
{
	return switch_hold_ports(sw, NULL);
}

bool switch_lost_a_link(const struct xdp_switch *sw)
{
	for (int port = 0; port < sw->config->port_count; port++)
		if (sw->links[port] >= 0 && !link_is_on(sw->links[port], sw->ifindex[port]))
			return true;
	return false;
}

void close_all(int *descriptors, int count)
{
	for (int i = 0; i < count; i++) {
		if (descriptors[i] >= 0)
			close(descriptors[i]);
		descriptors[i] = -1;
	}
}
