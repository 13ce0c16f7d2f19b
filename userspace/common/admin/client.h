/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The daemon's admin socket, RUN_DIR/SWITCH.sock. A client sends a topic and a newline; the
 * daemon answers with one JSON object and closes. A refusal is {"error": CAUSE}.
 */
#ifndef XG_ADMIN_CLIENT_H
#define XG_ADMIN_CLIENT_H

#include <json-c/json.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/un.h>

#include "common/error.h"

#define ADMIN_SUFFIX ".sock"
#define ADMIN_TOPIC_SIZE 32

/* Returns run_dir, or when that is NULL $XGATHER_RUN_DIR, or else /run/xgather. */
const char *admin_run_dir(const char *run_dir);

/* Fails if the path doesn't fit. */
int admin_address(const char *run_dir, const char *switch_name, struct sockaddr_un *address);

/*
 * Returns the answer, which the caller puts, or NULL. With no daemon to ask, errno is then ENOENT
 * or ECONNREFUSED.
 */
struct json_object *admin_query(const char *run_dir, const char *switch_name, const char *topic);

/* Whether the query that has just failed did so because no daemon is running. */
bool admin_found_no_daemon(void);

#endif
