/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The daemon's end of the admin socket.  */
#ifndef XG_SERVER_H
#define XG_SERVER_H

#include <poll.h>
#include <sys/types.h>

#include "common/admin/client.h"

#define SERVER_NO_GROUP ((gid_t) - 1)
#define SERVER_OTHERS 2

struct server;

/* Returns an object for the server to send and put. */
typedef struct json_object *server_answer_fn(void *context, const char *topic);

/* Claims a switch's name, which fails while another daemon has it. Nobody can connect yet. */
struct server *server_open(const char *run_dir, const char *switch_name, gid_t group);

int server_listen(struct server *server, server_answer_fn *answer, void *context);

/* Waits until a client or one of the caller's own descriptors is ready, and serves the clients. */
int server_wait(struct server *server, struct pollfd others[SERVER_OTHERS]);

void server_close(struct server *server);

#endif
