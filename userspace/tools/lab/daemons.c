// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The xgatherd of each switch. What one prints is shown only if it fails. */
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/admin/client.h"
#include "lab.h"
#include "namespaces.h"
#include "process.h"

#define START_WAIT_NS 600000000000ULL /* dozens of verifier runs may share one emulated CPU */
#define START_POLL_US 2000

static const char *name_of(const struct lab *lab, int switch_index)
{
	return lab->fabric->switches[switch_index].name;
}

static int open_log(const char *name, int flags)
{
	char path[PATH_MAX];
	int fd;

	snprintf(path, sizeof(path), LAB_RUN_DIR "/%s.log", name);
	fd = open(path, flags | O_CLOEXEC, 0644);
	if (fd < 0)
		lab_die("%s: %m", path);
	return fd;
}

static void blame(const char *name, int status)
{
	static bool shown; /* the others have probably failed for the same reason */
	int log = open_log(name, O_RDONLY);
	char text[BUFSIZ];
	ssize_t length;

	while (!shown && (length = read(log, text, sizeof(text))) > 0)
		fwrite(text, 1, length, stderr);
	close(log);
	shown = true;
	lab_complain_of_exit("the daemon of switch", name, status ?: W_EXITCODE(1, 0));
}

void daemon_launch(struct lab *lab, int switch_index)
{
	const char *name = name_of(lab, switch_index), *self = lab_program();
	struct lab_switch *sw = &lab->switches[switch_index];
	char program[PATH_MAX + sizeof("/../sbin/xgatherd")];
	char config[] = LAB_FABRIC_FILE;
	int log;

	if (sw->daemon || lab->fabric->switches[switch_index].mode == FABRIC_MODE_PLAIN)
		return;
	snprintf(program, sizeof(program), "%.*s/xgatherd", (int)(strrchr(self, '/') - self), self);
	/* Installed, it is no longer beside this program. */
	if (access(program, X_OK))
		snprintf(program, sizeof(program), "%.*s/../sbin/xgatherd",
			 (int)(strrchr(self, '/') - self), self);
	if (access(program, X_OK))
		lab_die("cannot run %s: %m", program);
	sw->daemon = process_fork();
	if (sw->daemon)
		return;
	log = open_log(name, O_WRONLY | O_CREAT | O_TRUNC);
	dup2(log, STDOUT_FILENO);
	dup2(log, STDERR_FILENO);
	namespace_enter(name);
	process_exec((char *[]){ program, "--config", config, "--switch", (char *)name, "--run-dir",
				 LAB_RUN_DIR, NULL });
}

void daemon_await(struct lab *lab, int switch_index)
{
	uint64_t deadline = lab_now_ns() + START_WAIT_NS;
	const char *name = name_of(lab, switch_index);
	pid_t pid = lab->switches[switch_index].daemon;
	int status;

	/* json_object_put() is true if there was an answer to free. */
	while (pid && !json_object_put(admin_query(LAB_RUN_DIR, name, "stats"))) {
		if (waitpid(pid, &status, WNOHANG) == pid) {
			blame(name, status);
			lab_exit();
		}
		if (lab_now_ns() > deadline)
			lab_die("%s", xg_error());
		usleep(START_POLL_US);
	}
}

static void collect_counters(struct lab *lab, int switch_index)
{
	struct lab_switch *sw = &lab->switches[switch_index];
	struct json_object *stats = admin_query(LAB_RUN_DIR, name_of(lab, switch_index), "stats");

	if (!stats)
		lab_complain(1, "%s", xg_error());
	sw->counters = sw->counters ?: lab_need(json_object_new_object());
	report_add_counts(sw->counters, stats);
	json_object_put(stats);
}

void daemons_stop(struct lab *lab, int first, int count, int signal)
{
	for (int i = first; i < first + count; i++) {
		if (!lab->switches[i].daemon)
			continue;
		kill(lab->switches[i].daemon, SIGCONT);
		collect_counters(lab, i);
		kill(lab->switches[i].daemon, signal);
	}
	for (int i = first; i < first + count; i++) {
		pid_t pid = lab->switches[i].daemon;
		int status;

		if (pid && waitpid(pid, &status, 0) == pid && status &&
		    status != W_EXITCODE(0, signal))
			blame(name_of(lab, i), status);
		lab->switches[i].daemon = 0;
	}
}

void daemons_note_exit(struct lab *lab, pid_t pid, int status)
{
	for (int i = 0; i < lab->fabric->switch_count; i++) {
		if (lab->switches[i].daemon == pid) {
			lab->switches[i].daemon = 0;
			blame(name_of(lab, i), status);
		}
	}
}
