// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "common/files/io.h"
#include "namespaces.h"
#include "process.h"

static char complaint[ERROR_SIZE];
static int exit_status;
static bool is_child;

void lab_complain(int status, const char *format, ...)
{
	va_list arguments;

	if (exit_status)
		return;
	exit_status = status;
	va_start(arguments, format);
	vsnprintf(complaint, sizeof(complaint), format, arguments);
	va_end(arguments);
}

void lab_complain_of_exit(const char *kind, const char *name, int wait_status)
{
	if (WIFSIGNALED(wait_status))
		lab_complain(EXIT_BY_SIGNAL + WTERMSIG(wait_status),
			     "%s %s was killed by signal %d (%s)", kind, name,
			     WTERMSIG(wait_status), strsignal(WTERMSIG(wait_status)));
	else
		lab_complain(WEXITSTATUS(wait_status), "%s %s exited with status %d", kind, name,
			     WEXITSTATUS(wait_status));
}

void lab_exit(void)
{
	if (!is_child)
		namespaces_empty();
	if (exit_status)
		fprintf(stderr, "xgather lab: %s\n", complaint);
	if (is_child)
		_exit(exit_status);
	exit(exit_status);
}

void *lab_need(void *allocation)
{
	if (!allocation)
		lab_die("out of memory");
	return allocation;
}

void lab_setenv(const char *name, const char *format, ...)
{
	char value[PATH_MAX];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(value, sizeof(value), format, arguments);
	va_end(arguments);
	if (setenv(name, value, true))
		lab_die("cannot set %s: %m", name);
}

const char *lab_program(void)
{
	static char path[PATH_MAX];

	if (!*path && !realpath("/proc/self/exe", path))
		lab_die("cannot find this program: %m");
	return path;
}

uint64_t lab_now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000ULL + now.tv_nsec;
}

pid_t process_fork(void)
{
	pid_t parent = getpid(), pid = fork();
	sigset_t none;

	if (pid < 0)
		lab_die("cannot start a process: %m");
	if (pid)
		return pid;
	is_child = true;
	exit_status = 0;
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != parent)
		_exit(EXIT_FAILURE);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	return 0;
}

void process_exec(char *const *argv)
{
	execvp(argv[0], argv);
	lab_complain(errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN, "cannot run %s: %m",
		     argv[0]);
	lab_exit();
}

FILE *script_open(void)
{
	int fd = memfd_create("lab", MFD_CLOEXEC);
	FILE *file = fd < 0 ? NULL : fdopen(fd, "w+");

	if (!file)
		lab_die("cannot make a file in memory: %m");
	return file;
}

static void start_over(FILE *file)
{
	if (fseek(file, 0, SEEK_SET))
		lab_die("cannot rewind a file in memory: %m");
}

static void die_of_tool(const char *node, const char *tool, FILE *errors)
{
	char line[ERROR_SIZE / 2] = "";

	start_over(errors);
	if (fgets(line, sizeof(line), errors))
		line[strcspn(line, "\n")] = '\0';
	lab_die("%s failed in %s: %s", tool, node, line);
}

/* Returns what the tool printed. */
static FILE *run(const char *node, const char *const *argv, FILE *input)
{
	FILE *output = script_open(), *errors = script_open();
	pid_t pid = process_fork();
	int status;

	if (!pid) {
		if (input)
			dup2(fileno(input), STDIN_FILENO);
		dup2(fileno(output), STDOUT_FILENO);
		dup2(fileno(errors), STDERR_FILENO);
		namespace_enter(node);
		execvp(argv[0], (char *const *)argv);
		fprintf(stderr, "%m; the lab needs iproute2 and ethtool in PATH\n");
		_exit(EXIT_NOT_FOUND);
	}
	if (waitpid(pid, &status, 0) < 0 || status)
		die_of_tool(node, argv[0], errors);
	fclose(errors);
	start_over(output);
	return output;
}

FILE *tool_read(const char *node, const char *const *argv)
{
	return run(node, argv, NULL);
}

void tool_run(const char *node, const char *const *argv)
{
	fclose(tool_read(node, argv));
}

struct json_object *tool_query(const char *node, const char *const *argv)
{
	FILE *output = tool_read(node, argv);
	struct json_object *answer = json_object_from_fd(fileno(output));

	fclose(output);
	if (!json_object_is_type(answer, json_type_array))
		lab_die("%s printed no JSON list in %s", argv[0], node);
	return answer;
}

void script_run(FILE *script, const char *node, const char *tool)
{
	if (fflush(script) || ferror(script))
		lab_die("cannot write commands for %s: %m", tool);
	if (ftell(script)) {
		start_over(script);
		fclose(run(node, (const char *[]){ tool, "-batch", "-", NULL }, script));
	}
	fclose(script);
}
