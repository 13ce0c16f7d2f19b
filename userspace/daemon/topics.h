/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What a switch answers on its control socket. docs/daemon.md lists the topics and their fields. */
#ifndef XG_TOPICS_H
#define XG_TOPICS_H

#include <json-c/json.h>

/* By enum xg_counter. */
extern const char *const counter_names[];

/* A server_answer_fn, whose context is a struct xdp_switch. */
struct json_object *topics_answer(void *context, const char *name);

#endif
