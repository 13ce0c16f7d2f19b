// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "drops.h"

#include <bpf/bpf.h>
#include <err.h>
#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "drops.skel.h"

static int load(struct drops_bpf *drops, const struct switch_bpf *bpf)
{
	struct bpf_map_info tx_ports = {};
	uint32_t size = sizeof(tx_ports);
	struct stat namespace;

	if (stat("/proc/self/ns/net", &namespace) ||
	    bpf_obj_get_info_by_fd(bpf_map__fd(bpf->maps.tx_ports), &tx_ports, &size))
		return -errno;
	drops->rodata->namespace_inode = namespace.st_ino;
	drops->rodata->tx_ports_id = tx_ports.id;
	if (bpf_map__reuse_fd(drops->maps.ports, bpf_map__fd(bpf->maps.ports)) ||
	    bpf_map__reuse_fd(drops->maps.port_counters, bpf_map__fd(bpf->maps.port_counters)) ||
	    bpf_map__reuse_fd(drops->maps.discards, bpf_map__fd(bpf->maps.discards)))
		return -errno;
	return drops_bpf__load(drops) ?: drops_bpf__attach(drops);
}

struct drops_bpf *drops_watch(const struct xdp_switch *sw)
{
	struct drops_bpf *drops = drops_bpf__open();
	int err = drops ? load(drops, sw->bpf) : error_from_errno();

	if (!err)
		return drops;
	warnx("frames that drivers drop will not be counted: %s", strerror(-err));
	drops_unwatch(drops);
	return NULL;
}

void drops_unwatch(struct drops_bpf *drops)
{
	drops_bpf__destroy(drops);
}
