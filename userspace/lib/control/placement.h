/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the options, the environment and the fabric file say about this rank. */
#ifndef XG_PLACEMENT_H
#define XG_PLACEMENT_H

#include "lib/net/channel.h"

struct placement {
	struct job_config config;
	/* The caller frees and closes these two, also after a failure. */
	union endpoint *addresses;
	int fd;		   /* a bound socket, or -1 */
	int channels;	   /* that this rank would like, or 0 */
	int most_channels; /* that any rank may have */
	bool fixed_ports;  /* a channel's UDP port is the one after that of the channel before */
	bool may_fragment; /* no switch would drop the pieces */
};

int placement_find(const struct xg_job_opts *opts, struct placement *placement);

#endif
