/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The options of the commands that talk to xgatherd. */
#ifndef XG_ADMIN_FLAGS_H
#define XG_ADMIN_FLAGS_H

#include "common/command/flags.h"

#define SWITCH_FLAG(target) \
	{ "switch", "NAME", "the switch to ask (default: the only one running)", .text = (target) }
#define RUN_DIR_FLAG(target)                                                                      \
	{ "run-dir", "DIR", "the sockets' directory (default $XGATHER_RUN_DIR, or /run/xgather)", \
	  .text = (target) }

#endif
