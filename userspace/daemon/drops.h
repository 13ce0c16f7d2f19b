/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Counts, in each port's tx_dropped, the redirected frames that its driver did not take. */
#ifndef XG_DROPS_H
#define XG_DROPS_H

#include "common/switch/switch.h"

struct drops_bpf;

/* Counts until drops_unwatch(). A switch works without it, so a failure warns and returns NULL. */
struct drops_bpf *drops_watch(const struct xdp_switch *sw);
void drops_unwatch(struct drops_bpf *drops);

#endif
