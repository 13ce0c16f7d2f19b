// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "server.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

/* Nothing here blocks, and the oldest client gives way to a new one, so none needs a time-out. */
#define MAX_CLIENTS 64

enum {
	WATCH_LISTENER = MAX_CLIENTS,
	WATCH_OTHERS,
	WATCH_COUNT = WATCH_OTHERS + SERVER_OTHERS
};

struct client {
	uint64_t arrival; /* 0 when the place is free */
	char topic[ADMIN_TOPIC_SIZE];
	size_t received;
	struct json_object *answer;
	const char *unsent; /* part of the answer's text */
	size_t unsent_bytes;
};

struct server {
	struct sockaddr_un address;
	char *lock_path;
	int lock;
	gid_t group;
	server_answer_fn *answer;
	void *context;
	uint64_t arrivals;
	struct client clients[MAX_CLIENTS];
	struct pollfd watches[WATCH_COUNT]; /* those of the clients come first */
};

/* A daemon removes its lock file as it leaves, so the one just locked may be nameless by now. */
static int lock_file(const char *path)
{
	for (;;) {
		int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
		struct stat status;

		if (fd < 0)
			return error_from_errno();
		if (flock(fd, LOCK_EX | LOCK_NB) || fstat(fd, &status)) {
			int err = error_from_errno();

			close(fd);
			return err;
		}
		if (status.st_nlink)
			return fd;
		close(fd);
	}
}

static int claim_name(struct server *server, const char *dir, const char *name)
{
	int err = admin_address(dir, name, &server->address);

	if (err)
		return err;
	if ((mkdir(dir, 0755) && errno != EEXIST) ||
	    asprintf(&server->lock_path, "%s/%s.lock", dir, name) < 0)
		return error_system(error_from_errno(), "%s", dir);
	server->lock = lock_file(server->lock_path);
	if (server->lock < 0) {
		if (server->lock == -EWOULDBLOCK)
			err = error_set(-EBUSY,
					"another xgatherd is running for switch %s (it holds %s)",
					name, server->lock_path);
		else
			err = error_system(server->lock, "%s", server->lock_path);
		free(server->lock_path);
		return err;
	}
	/* A daemon that was killed leaves its socket. */
	unlink(server->address.sun_path);
	return 0;
}

struct server *server_open(const char *run_dir, const char *switch_name, gid_t group)
{
	struct server *server = calloc(1, sizeof(*server));
	int err;

	if (!server)
		return error_null(error_no_memory());
	server->group = group;
	for (int i = 0; i < WATCH_COUNT; i++)
		server->watches[i] = (struct pollfd){ .fd = -1, .events = POLLIN };
	err = claim_name(server, admin_run_dir(run_dir), switch_name);
	if (err) {
		free(server);
		return error_null(err);
	}
	return server;
}

static void drop_client(struct server *server, int place)
{
	if (server->watches[place].fd >= 0)
		close(server->watches[place].fd);
	json_object_put(server->clients[place].answer);
	server->clients[place] = (struct client){};
	server->watches[place] = (struct pollfd){ .fd = -1, .events = POLLIN };
}

static void accept_client(struct server *server)
{
	int fd = accept4(server->watches[WATCH_LISTENER].fd, NULL, NULL,
			 SOCK_NONBLOCK | SOCK_CLOEXEC);
	int oldest = 0;

	if (fd < 0)
		return;
	for (int place = 1; place < MAX_CLIENTS; place++)
		if (server->clients[place].arrival < server->clients[oldest].arrival)
			oldest = place;
	drop_client(server, oldest);
	server->clients[oldest].arrival = ++server->arrivals;
	server->watches[oldest].fd = fd;
}

/* These two return whether there is more to do for the client. */

static bool send_answer(struct client *client, int fd)
{
	ssize_t bytes = send(fd, client->unsent, client->unsent_bytes, MSG_NOSIGNAL);

	if (bytes < 0)
		return errno == EAGAIN;
	client->unsent += bytes;
	client->unsent_bytes -= bytes;
	return client->unsent_bytes;
}

static bool receive_topic(struct server *server, struct client *client, struct pollfd *watch)
{
	ssize_t bytes = recv(watch->fd, client->topic + client->received,
			     sizeof(client->topic) - 1 - client->received, 0);

	if (bytes <= 0)
		return bytes < 0 && errno == EAGAIN;
	client->received += bytes;
	if (!memchr(client->topic, '\n', client->received) &&
	    client->received < sizeof(client->topic) - 1)
		return true;
	client->topic[strcspn(client->topic, "\n")] = '\0';
	client->answer = server->answer(server->context, client->topic);
	client->unsent = json_object_to_json_string_length(client->answer, JSON_C_TO_STRING_PLAIN,
							   &client->unsent_bytes);
	watch->events = POLLOUT;
	/* At once, since this answer may be the last. */
	return client->unsent && send_answer(client, watch->fd);
}

static void serve_client(struct server *server, int place)
{
	struct client *client = &server->clients[place];
	struct pollfd *watch = &server->watches[place];

	if (client->unsent ? !send_answer(client, watch->fd)
			   : !receive_topic(server, client, watch))
		drop_client(server, place);
}

/* The socket's mode is what keeps other users out, so it must be born with it. */
static int start_listening(struct server *server)
{
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	server->watches[WATCH_LISTENER].fd = fd;
	if (fd < 0 || fchmod(fd, 0600) ||
	    bind(fd, (const struct sockaddr *)&server->address, sizeof(server->address)))
		return -errno;
	if (server->group != SERVER_NO_GROUP &&
	    (chown(server->address.sun_path, -1, server->group) ||
	     chmod(server->address.sun_path, 0660)))
		return -errno;
	return listen(fd, MAX_CLIENTS) ? -errno : 0;
}

int server_listen(struct server *server, server_answer_fn *answer, void *context)
{
	server->answer = answer;
	server->context = context;
	return start_listening(server)
		       ? error_system(error_from_errno(), "%s", server->address.sun_path)
		       : 0;
}

int server_wait(struct server *server, struct pollfd others[SERVER_OTHERS])
{
	struct pollfd *watches = server->watches;

	memcpy(watches + WATCH_OTHERS, others, SERVER_OTHERS * sizeof(*others));
	if (poll(watches, WATCH_COUNT, -1) < 0 && errno != EINTR)
		return error_system(error_from_errno(), "%s", server->address.sun_path);
	memcpy(others, watches + WATCH_OTHERS, SERVER_OTHERS * sizeof(*others));
	for (int place = 0; place < MAX_CLIENTS; place++)
		if (watches[place].revents)
			serve_client(server, place);
	if (watches[WATCH_LISTENER].revents)
		accept_client(server);
	return 0;
}

void server_close(struct server *server)
{
	for (int place = 0; place < MAX_CLIENTS; place++)
		drop_client(server, place);
	if (server->watches[WATCH_LISTENER].fd >= 0)
		close(server->watches[WATCH_LISTENER].fd);
	unlink(server->address.sun_path);
	unlink(server->lock_path);
	close(server->lock);
	free(server->lock_path);
	free(server);
}
