/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Puts a switch on its ports with BPF links, which never replace another's program. */
#ifndef XG_ATTACH_H
#define XG_ATTACH_H

#include <stdbool.h>

#include "xg_maps.h"

struct xdp_switch;

/* Descriptors, or -1. The links hold the entry program, which calls the switch in its map. */
struct attachment {
	int entry;
	int current_switch;
	int links[XG_MAX_PORTS];
	int guards[XG_MAX_PORTS]; /* links in generic mode, while the switch stands aside */
};

void attachment_init(struct attachment *attachment);

/* Closes them all, which detaches the links that nothing else holds. */
void attachment_close(struct attachment *attachment);

/* Attaches in native mode to every port, and starts the switch. */
int switch_attach(struct xdp_switch *sw);

/*
 * Gets a link on each port that has an interface, from an old attachment if that has one. Whatever
 * switch was running goes on. A failure names each port that refuses, with the reason.
 */
int switch_hold_ports(struct xdp_switch *sw, const struct attachment *old);

/* Makes this the switch that runs, on all ports at once. */
int switch_take_over(struct xdp_switch *sw);

/*
 * Until switch_take_over(), frames are checked and then left to the kernel. The ports that have no
 * link get a guard. Those that refuse even this are added to the current error.
 */
void switch_stand_aside(struct xdp_switch *sw);

/* A port with a guard cannot take a link. */
void switch_drop_guards(struct xdp_switch *sw);

bool switch_runs_on(const struct xdp_switch *sw, int port);
bool switch_lost_a_link(const struct xdp_switch *sw);
bool link_is_on(int link, int ifindex);

/* Closes those that aren't negative, and sets them to -1. */
void close_all(int *descriptors, int count);

/* links.c: the step of switch_hold_ports() that makes the links which are missing. */
int switch_create_links(struct xdp_switch *sw);

#endif
