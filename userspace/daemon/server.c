// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "server.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

/* Past this limit a new client evicts the oldest one, so idle clients need no timeout. */
#define MAX_CLIENTS 64

struct client {
	struct server *server;
	struct bufferevent *connection;
	TAILQ_ENTRY(client) link;
};

struct server {
	struct sockaddr_un address;
	char *lock_path;
	int lock;
	gid_t group;
	int socket;
	struct event *listener;
	server_answer_fn *answer;
	void *context;
	TAILQ_HEAD(, client) clients; /* the oldest first */
	int client_count;
};

/* A daemon unlinks its lock file when it exits. If we locked such a file, we try again. */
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
	server->socket = -1;
	TAILQ_INIT(&server->clients);
	err = claim_name(server, admin_run_dir(run_dir), switch_name);
	if (err) {
		free(server);
		return error_null(err);
	}
	return server;
}

static void drop_client(struct server *server, struct client *client)
{
	TAILQ_REMOVE(&server->clients, client, link);
	server->client_count--;
	bufferevent_free(client->connection);
	free(client);
}

static void on_answer_sent(struct bufferevent *connection __attribute__((unused)), void *context)
{
	struct client *client = context;

	drop_client(client->server, client);
}

static void on_hangup(struct bufferevent *connection, short what __attribute__((unused)),
		      void *context)
{
	on_answer_sent(connection, context);
}

/* Returns whether part of the answer is left for the event loop to send. */
static bool send_answer(struct client *client, struct json_object *answer)
{
	size_t size = 0;
	const char *text = json_object_to_json_string_length(answer, JSON_C_TO_STRING_PLAIN, &size);
	/* Sent at once, because "detach" stops the event loop before it could send anything. */
	ssize_t sent = send(bufferevent_getfd(client->connection), text, size, 0);

	sent = MAX(sent, 0);
	return (size_t)sent < size &&
	       !bufferevent_write(client->connection, text + sent, size - sent);
}

static void on_topic(struct bufferevent *connection, void *context)
{
	struct client *client = context;
	struct server *server = client->server;
	char topic[ADMIN_TOPIC_SIZE] = "";
	ssize_t size =
		evbuffer_copyout(bufferevent_get_input(connection), topic, sizeof(topic) - 1);
	struct json_object *answer;

	if (size < 0 || (!memchr(topic, '\n', size) && size < ADMIN_TOPIC_SIZE - 1))
		return;
	topic[strcspn(topic, "\n")] = '\0';
	bufferevent_disable(connection, EV_READ);
	bufferevent_setcb(connection, NULL, on_answer_sent, on_hangup, client);
	answer = server->answer(server->context, topic);
	if (!send_answer(client, answer))
		drop_client(server, client);
	json_object_put(answer);
}

/* Accepts one client for each turn of the loop, so that a burst can't evict clients unheard. */
static void on_connection(evutil_socket_t listener, short what __attribute__((unused)),
			  void *context)
{
	int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	struct server *server = context;
	struct client *client;

	if (fd < 0)
		return;
	client = calloc(1, sizeof(*client));
	if (client)
		client->connection = bufferevent_socket_new(event_get_base(server->listener), fd,
							    BEV_OPT_CLOSE_ON_FREE);
	if (!client || !client->connection) {
		close(fd);
		free(client);
		return;
	}
	client->server = server;
	TAILQ_INSERT_TAIL(&server->clients, client, link);
	bufferevent_setcb(client->connection, on_topic, NULL, on_hangup, client);
	bufferevent_setwatermark(client->connection, EV_READ, 0, ADMIN_TOPIC_SIZE - 1);
	bufferevent_enable(client->connection, EV_READ);
	if (++server->client_count > MAX_CLIENTS)
		drop_client(server, TAILQ_FIRST(&server->clients));
}

/* The file's mode keeps other users out, so it is set before bind() creates the file. */
static int open_socket(struct server *server)
{
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	server->socket = fd;
	if (fd < 0 || fchmod(fd, 0600) ||
	    bind(fd, (const struct sockaddr *)&server->address, sizeof(server->address)))
		return -errno;
	if (server->group != SERVER_NO_GROUP &&
	    (chown(server->address.sun_path, -1, server->group) ||
	     chmod(server->address.sun_path, 0660)))
		return -errno;
	return listen(fd, MAX_CLIENTS) ? -errno : 0;
}

int server_listen(struct server *server, struct event_base *events, server_answer_fn *answer,
		  void *context)
{
	int err = open_socket(server);

	if (err)
		return error_system(err, "%s", server->address.sun_path);
	/* A client may close before it has read its answer. */
	signal(SIGPIPE, SIG_IGN);
	server->answer = answer;
	server->context = context;
	server->listener =
		event_new(events, server->socket, EV_READ | EV_PERSIST, on_connection, server);
	return server->listener && !event_add(server->listener, NULL) ? 0 : error_no_memory();
}

void server_close(struct server *server)
{
	for (struct client *client = TAILQ_FIRST(&server->clients), *next; client; client = next) {
		next = TAILQ_NEXT(client, link);
		drop_client(server, client);
	}
	if (server->listener)
		event_free(server->listener);
	if (server->socket >= 0)
		close(server->socket);
	unlink(server->address.sun_path);
	unlink(server->lock_path);
	close(server->lock);
	free(server->lock_path);
	free(server);
}
