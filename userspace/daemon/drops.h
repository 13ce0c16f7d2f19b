/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Counts, in each port's tx_dropped, the redirected frames that its driver did not take. */
#ifndef XG_DROPS_H
#define XG_DROPS_H

#include "switch.h"

/* Lasts until drops_unwatch(). A switch works without it, so a failure is only a warning. */
void drops_watch(struct xdp_switch *sw);
void drops_unwatch(struct xdp_switch *sw);

#endif
