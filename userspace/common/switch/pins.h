/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A switch's links and tables in a BPF file system, where they outlive the daemon. Each switch has
 * a directory under a root.
 */
#ifndef XG_PINS_H
#define XG_PINS_H

#include "tables.h"

#define PINS_DEFAULT_ROOT "/sys/fs/bpf/xgather"

/* What an earlier daemon pinned. Tables that are missing or have another layout are not reused. */
struct pinned_switch {
	struct tables tables;
	struct attachment attachment;
};

/*
 * Takes over the pins of each switch of another name that is on one of these ports, unless that
 * one's daemon is running.
 */
void pins_adopt(const char *root, const struct fabric_switch *config, const char *run_dir);

/* Call pins_release() even if this fails. */
int pins_read(const char *root, const char *switch_name, struct pinned_switch *pinned);
void pins_release(struct pinned_switch *pinned);

/* Pins what the switch has now, and detaches any other link in its directory. */
int pins_write(const char *root, const struct xdp_switch *sw);

/* Detaches a switch, or all if the name is NULL. Returns how many there were. */
int pins_remove(const char *root, const char *switch_name);

#endif
