/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The daemon's end of the admin socket.  */
#ifndef XG_SERVER_H
#define XG_SERVER_H

#include <event2/event.h>
#include <sys/types.h>

#include "common/admin/client.h"

#define SERVER_NO_GROUP ((gid_t) - 1)

struct server;

/* Returns an object for the server to send and put. */
typedef struct json_object *server_answer_fn(void *context, const char *topic);

/* Claims a switch's name, which fails while another daemon has it. Nobody can connect yet. */
struct server *server_open(const char *run_dir, const char *switch_name, gid_t group);

/* From now on the event loop serves clients. */
int server_listen(struct server *server, struct event_base *events, server_answer_fn *answer,
		  void *context);

void server_close(struct server *server);

#endif
