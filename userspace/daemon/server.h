/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The daemon's end of the control socket. Calls that fail put the cause in error. */
#ifndef XG_SERVER_H
#define XG_SERVER_H

#include <signal.h>

#include "control/control.h"

struct server;

/* Returns an object for the server to send and put. */
typedef struct json_object *server_answer_fn(void *context, const char *topic);

/* Claims a switch's name, which fails while another daemon has it. Nobody can connect yet. */
struct server *server_open(const char *run_dir, const char *switch_name,
			   char error[CONTROL_ERROR_SIZE]);

/* Listens and answers until one of the signals, which the caller has blocked, arrives. */
int server_run(struct server *server, const sigset_t *signals, server_answer_fn *answer,
	       void *context, char error[CONTROL_ERROR_SIZE]);

void server_close(struct server *server);

#endif
