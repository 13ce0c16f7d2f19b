/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The rows that a job asks for most, from the samples that the switch takes. */
#ifndef XG_HOT_H
#define XG_HOT_H

#include <json-c/json.h>

#include "switch.h"

/* Appends the job's hottest rows, the hottest first. Returns 0 or a negative errno. */
int describe_hot_rows(const struct xdp_switch *sw, int job, struct json_object *rows);

#endif
