// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "client.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>

#define ANSWER_SECONDS 10
#define RELOAD_SECONDS 300 /* it may have millions of rows to move */

const char *admin_run_dir(const char *run_dir)
{
	if (!run_dir)
		run_dir = getenv("XGATHER_RUN_DIR");
	return run_dir && *run_dir ? run_dir : "/run/xgather";
}

int admin_address(const char *run_dir, const char *switch_name, struct sockaddr_un *address)
{
	const char *dir = admin_run_dir(run_dir);

	*address = (struct sockaddr_un){ .sun_family = AF_UNIX };
	if (snprintf(address->sun_path, sizeof(address->sun_path), "%s/%s" ADMIN_SUFFIX, dir,
		     switch_name) < (int)sizeof(address->sun_path))
		return 0;
	return error_set(-ENAMETOOLONG,
			 "%s/%s" ADMIN_SUFFIX ": a socket's path is limited to %zu bytes", dir,
			 switch_name, sizeof(address->sun_path) - 1);
}

static int ask(int fd, const struct sockaddr_un *address, const char *topic)
{
	const struct timeval timeout = { .tv_sec = strcmp(topic, "reload") ? ANSWER_SECONDS
									   : RELOAD_SECONDS };
	struct iovec line[] = { { (void *)topic, strlen(topic) }, { "\n", 1 } };
	const struct msghdr message = { .msg_iov = line, .msg_iovlen = 2 };

	if (setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout)) ||
	    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout)) ||
	    connect(fd, (const struct sockaddr *)address, sizeof(*address)))
		return -errno;
	return sendmsg(fd, &message, MSG_NOSIGNAL) < 0 ? -errno : 0;
}

static const char *describe(int cause)
{
	switch (cause) {
	case ENOENT:
	case ECONNREFUSED:
		return "no xgatherd is running for this switch";
	case EACCES:
		return "only root, and the group given with --group, may talk to xgatherd";
	case EAGAIN:
		return "xgatherd did not answer in time";
	case ENODATA:
		return "xgatherd's answer is incomplete";
	default:
		return strerror(cause);
	}
}

struct json_object *admin_query(const char *run_dir, const char *switch_name, const char *topic)
{
	struct json_object *answer = NULL, *refusal;
	struct sockaddr_un address;
	int fd, err = admin_address(run_dir, switch_name, &address);

	if (err)
		return error_null(err);
	fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	err = fd < 0 ? -errno : ask(fd, &address, topic);
	if (!err) {
		errno = 0;
		answer = json_object_from_fd(fd);
		err = -errno ?: -ENODATA;
	}
	if (fd >= 0)
		close(fd);
	if (!answer)
		return error_null(error_set(err, "%s: %s", address.sun_path, describe(-err)));
	if (!json_object_object_get_ex(answer, "error", &refusal))
		return answer;
	err = error_set(-EREMOTEIO, "switch %s: %s", switch_name, json_object_get_string(refusal));
	json_object_put(answer);
	return error_null(err);
}

bool admin_found_no_daemon(void)
{
	return errno == ENOENT || errno == ECONNREFUSED;
}
