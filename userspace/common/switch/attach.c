// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "attach.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/if_link.h>
#include <unistd.h>

#include "entry.skel.h"
#include "switch.h"

static const uint32_t only_key;

void close_all(int *descriptors, int count)
{
	for (int i = 0; i < count; i++) {
		if (descriptors[i] >= 0)
			close(descriptors[i]);
		descriptors[i] = -1;
	}
}

void attachment_init(struct attachment *attachment)
{
	memset(attachment, -1, sizeof(*attachment));
}

void attachment_close(struct attachment *attachment)
{
	close_all(attachment->links, XG_MAX_PORTS);
	close_all(attachment->guards, XG_MAX_PORTS);
	close_all(&attachment->entry, 1);
	close_all(&attachment->current_switch, 1);
}

/* Interface indexes repeat across namespaces, so we also compare the attached program. */
bool link_is_on(int link, int ifindex)
{
	struct bpf_link_info info = {};
	uint32_t size = sizeof(info), program;

	return link >= 0 && ifindex && !bpf_obj_get_info_by_fd(link, &info, &size) &&
	       info.xdp.ifindex == (uint32_t)ifindex &&
	       !bpf_xdp_query_id(ifindex, XDP_FLAGS_DRV_MODE, &program) && program == info.prog_id;
}

static int hold(int *copy, int descriptor)
{
	*copy = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
	return *copy < 0 ? error_system(error_from_errno(), "cannot hold the ports") : 0;
}

static int hold_entry(struct attachment *attachment, const struct attachment *old)
{
	struct entry_bpf *bpf;
	int err;

	if (old && old->entry >= 0 && old->current_switch >= 0)
		return hold(&attachment->entry, old->entry)
			       ?: hold(&attachment->current_switch, old->current_switch);
	bpf = entry_bpf__open_and_load();
	if (!bpf)
		return error_system(error_from_errno(), "cannot load the entry program");
	err = hold(&attachment->entry, bpf_program__fd(bpf->progs.xg_entry))
		      ?: hold(&attachment->current_switch, bpf_map__fd(bpf->maps.current_switch));
	entry_bpf__destroy(bpf);
	return err;
}

int switch_hold_ports(struct xdp_switch *sw, const struct attachment *old)
{
	int err = hold_entry(&sw->attachment, old);

	for (int port = 0; old && port < sw->config->port_count; port++)
		for (int i = 0; i < XG_MAX_PORTS && !err; i++)
			if (link_is_on(old->links[i], sw->ifindex[port]))
				err = hold(&sw->attachment.links[port], old->links[i]);
	return err ?: switch_create_links(sw);
}

int switch_take_over(struct xdp_switch *sw)
{
	const struct attachment *attachment = &sw->attachment;
	int program = bpf_program__fd(sw->bpf->progs.xg_ingress);
	int err = bpf_map_update_elem(attachment->current_switch, &only_key, &program, BPF_ANY);

	if (err)
		return error_system(err, "cannot start the switch");
	sw->bpf->bss->standing_aside = false;
	/* The driver hears of this only if the link has another program, from release 0.2.0. */
	for (int port = 0; port < sw->config->port_count; port++) {
		if (attachment->links[port] < 0)
			continue;
		err = bpf_link_update(attachment->links[port], attachment->entry, NULL);
		/* If the interface has just gone, its netlink notification is still to come. */
		if (err && err != -ENOLINK)
			return error_system(err, "cannot replace the program on %s",
					    sw->config->ports[port].interface);
	}
	return 0;
}

/* Generic mode needs nothing of the driver, so only another XDP program can keep it out. */
void switch_stand_aside(struct xdp_switch *sw)
{
	LIBBPF_OPTS(bpf_link_create_opts, generic, .flags = XDP_FLAGS_SKB_MODE);
	struct attachment *attachment = &sw->attachment;

	sw->bpf->bss->standing_aside = true;
	for (int port = 0; port < sw->config->port_count; port++) {
		int *guard = &attachment->guards[port];

		if (!sw->ifindex[port] || attachment->links[port] >= 0 || *guard >= 0)
			continue;
		*guard = bpf_link_create(attachment->entry, sw->ifindex[port], BPF_XDP, &generic);
		if (*guard < 0)
			error_describe("%s; jobs are not isolated from the frames of %s",
				       xg_error(), sw->config->ports[port].interface);
	}
}

void switch_drop_guards(struct xdp_switch *sw)
{
	close_all(sw->attachment.guards, XG_MAX_PORTS);
}

int switch_attach(struct xdp_switch *sw)
{
	return switch_hold_ports(sw, NULL) ?: switch_take_over(sw);
}

bool switch_runs_on(const struct xdp_switch *sw, int port)
{
	return link_is_on(sw->attachment.links[port], sw->ifindex[port]) &&
	       !sw->bpf->bss->standing_aside;
}

bool switch_lost_a_link(const struct xdp_switch *sw)
{
	const int *links = sw->attachment.links;

	for (int port = 0; port < sw->config->port_count; port++)
		if (links[port] >= 0 && !link_is_on(links[port], sw->ifindex[port]))
			return true;
	return false;
}
