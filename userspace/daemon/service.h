/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The running daemon. It starts a switch, replaces it on a reload, and follows changes to the
 * interfaces and neighbours.
 */
#ifndef XG_SERVICE_H
#define XG_SERVICE_H

#include <sys/types.h>

#include "common/fabric/fabric.h"

struct service_options {
	const char *config;
	const char *switch_name; /* NULL for the only one */
	const char *run_dir;
	const char *pin_root; /* NULL to pin nothing */
	gid_t group;	      /* that may use the admin socket, or SERVER_NO_GROUP */
};

/* Returns 0 once it is told to stop. */
int service_run(const struct service_options *options);

#endif
