/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The daemon's control socket, RUN_DIR/SWITCH.sock. A client sends a topic and a newline; the
 * daemon answers with one JSON object and closes. A refusal is {"error": CAUSE}.
 */
#ifndef XG_CONTROL_H
#define XG_CONTROL_H

#include <json-c/json.h>
#include <stddef.h>
#include <sys/un.h>

#include "common/error.h"

#define CONTROL_SUFFIX ".sock"
#define CONTROL_TOPIC_SIZE 32

/* Returns run_dir, or when that is NULL $XGATHER_RUN_DIR, or else /run/xgather. */
const char *control_run_dir(const char *run_dir);

/* Fails if the path doesn't fit. */
int control_address(const char *run_dir, const char *switch_name, struct sockaddr_un *address);

/*
 * Returns the answer, which the caller puts, or NULL. With no daemon to ask, errno is then ENOENT
 * or ECONNREFUSED.
 */
struct json_object *control_query(const char *run_dir, const char *switch_name, const char *topic);

#endif
