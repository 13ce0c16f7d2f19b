/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What a switch answers on its admin socket. docs/monitoring.md lists the topics. */
#ifndef XG_TOPICS_H
#define XG_TOPICS_H

#include <json-c/json.h>

#include "switch.h"

/* By enum xg_counter. */
extern const char *const counter_names[];

/* Returns the answer or a refusal, which the caller puts. */
struct json_object *topics_answer(struct xdp_switch *sw, const char *name);

#endif
