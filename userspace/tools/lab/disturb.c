// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The commands that act on a running lab from inside it, and the lab's side of them. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/files/io.h"
#include "lab.h"
#include "namespaces.h"
#include "process.h"
#include "tools/commands.h"

#define WORD_SIZE (2 * FABRIC_NAME_SIZE)

/* The answer is ERROR_SIZE bytes: the cause of a refusal, or an empty string. */
struct request {
	char object[WORD_SIZE];
	char name[WORD_SIZE];
	char action[WORD_SIZE];
};

static int find_link(const struct lab *lab, const char *name)
{
	char candidate[WORD_SIZE];

	for (int end = 0; end < lab->end_count; end++) {
		snprintf(candidate, sizeof(candidate), "%s-%s", lab->ends[end].node,
			 lab->ends[end ^ 1].node);
		if (!strcmp(candidate, name))
			return end / 2;
	}
	return -1;
}

static int disturb_link(struct lab *lab, const struct request *request)
{
	int link = find_link(lab, request->name);
	bool up = !strcmp(request->action, "up");

	if (link < 0)
		return error_set(-EINVAL, "no link is named '%s'; one is %s-%s", request->name,
				 lab->ends[0].node, lab->ends[1].node);
	if (!up && strcmp(request->action, "down"))
		return error_set(-EINVAL, "a link goes down or up, not '%s'", request->action);
	network_set_link(lab, link, up);
	return 0;
}

static int disturb_switch(struct lab *lab, const struct request *request)
{
	static const struct {
		const char *name;
		int signal;
		bool start;
	} actions[] = {
		{ "stop", SIGTERM, false },
		{ "kill", SIGKILL, false },
		{ "start", 0, true },
		{ "restart", SIGTERM, true },
	};
	int index = fabric_find_switch(lab->fabric, request->name);

	if (index < 0)
		return error_set(-EINVAL, "no switch is named '%s'", request->name);
	if (lab->fabric->switches[index].mode == FABRIC_MODE_PLAIN)
		return error_set(-EINVAL, "switch %s is plain, and runs no daemon", request->name);
	for (size_t i = 0; i < sizeof(actions) / sizeof(*actions); i++) {
		if (strcmp(actions[i].name, request->action))
			continue;
		if (actions[i].signal)
			daemons_stop(lab, index, 1, actions[i].signal);
		if (actions[i].start) {
			daemon_launch(lab, index);
			daemon_await(lab, index);
		}
		return 0;
	}
	return error_set(-EINVAL, "a switch can stop, kill, start or restart, not '%s'",
			 request->action);
}

void disturb_serve(struct lab *lab, int listener)
{
	int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
	char refusal[ERROR_SIZE] = "";
	struct request request;

	if (fd < 0)
		return;
	if (recv(fd, &request, sizeof(request), 0) == sizeof(request)) {
		request.object[WORD_SIZE - 1] = request.name[WORD_SIZE - 1] =
			request.action[WORD_SIZE - 1] = '\0';
		if (strcmp(request.object, "link") ? disturb_switch(lab, &request)
						   : disturb_link(lab, &request))
			snprintf(refusal, sizeof(refusal), "%s", xg_error());
		send(fd, refusal, sizeof(refusal), MSG_NOSIGNAL);
	}
	close(fd);
}

int lab_disturb(int argc, char **argv)
{
	struct request request = {};
	char refusal[ERROR_SIZE];
	int fd;

	if (argc != 3)
		return EXIT_USAGE;
	need_lab(argv[0]);
	snprintf(request.object, WORD_SIZE, "%s", argv[0]);
	snprintf(request.name, WORD_SIZE, "%s", argv[1]);
	snprintf(request.action, WORD_SIZE, "%s", argv[2]);
	fd = lab_connect(LAB_REQUEST_SOCKET, SOCK_SEQPACKET);
	if (send(fd, &request, sizeof(request), MSG_NOSIGNAL) < 0)
		lab_die("%s: %m", LAB_REQUEST_SOCKET);
	if (recv(fd, refusal, sizeof(refusal), 0) != sizeof(refusal))
		lab_die("the lab ended before it answered");
	close(fd);
	if (*refusal)
		lab_die("%.*s", ERROR_SIZE - 1, refusal);
	return EXIT_SUCCESS;
}

int lab_exec(int argc, char **argv)
{
	int first = argc > 2 && !strcmp(argv[2], "--") ? 3 : 2;

	if (first >= argc)
		return EXIT_USAGE;
	need_lab(argv[0]);
	namespace_enter(argv[1]);
	lab_setenv("XGATHER_RUN_DIR", LAB_RUN_DIR);
	process_exec(argv + first);
}
