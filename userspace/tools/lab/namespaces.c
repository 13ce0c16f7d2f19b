// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lab.h"
#include "namespaces.h"
#include "process.h"

#define NAMES_DIR "/run/netns" /* where ip looks for them */
#define OWN_NAMESPACE "/proc/self/ns/net"
#define DEATH_WAIT_MS 5000

static ino_t *created;
static size_t created_count;

static void mount_scratch(const char *path)
{
	if ((mkdir(path, 0755) && errno != EEXIST) ||
	    mount("xgather-lab", path, "tmpfs", MS_NOSUID | MS_NODEV, "mode=0755"))
		lab_die("cannot mount a tmpfs on %s: %m", path);
}

void namespaces_start(void)
{
	/* In a chroot, the program's path can be read only from its first mount namespace. */
	lab_program();
	if (unshare(CLONE_NEWNS | CLONE_NEWNET))
		lab_die("needs root (CAP_SYS_ADMIN, CAP_NET_ADMIN and CAP_BPF) to make network namespaces; try sudo: %m");
	if (mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL))
		lab_die("cannot make the mounts private: %m");
	mount_scratch(NAMES_DIR);
	mount_scratch("/run/xgather");
	if (mkdir(LAB_RUN_DIR, 0755))
		lab_die("%s: %m", LAB_RUN_DIR);
	/* Orphans come to the lab, which leaves no zombies either. */
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	signal(SIGCHLD, SIG_DFL);
	namespace_create(LAB_HUB);
}

void namespace_set(const char *setting, const char *value)
{
	char path[PATH_MAX];
	int fd;

	snprintf(path, sizeof(path), "/proc/sys/net/%s", setting);
	fd = open(path, O_WRONLY | O_CLOEXEC);
	if (fd < 0 && errno == ENOENT)
		return;
	if (fd < 0 || write(fd, value, strlen(value)) < 0)
		lab_die("%s: %m", path);
	close(fd);
}

ino_t namespace_inode(const char *name)
{
	char path[PATH_MAX];
	struct stat status;

	snprintf(path, sizeof(path), NAMES_DIR "/%s", name);
	if (stat(path, &status))
		lab_die("%s: %m", path);
	return status.st_ino;
}

void namespace_create(const char *name)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), NAMES_DIR "/%s", name);
	if (unshare(CLONE_NEWNET) || mknod(path, S_IFREG | 0444, 0) ||
	    mount(OWN_NAMESPACE, path, NULL, MS_BIND, NULL))
		lab_die("cannot make the namespace %s: %m", name);
	created = lab_need(reallocarray(created, created_count + 1, sizeof(*created)));
	created[created_count++] = namespace_inode(name);
	/* Links carry only what the ranks send, whatever the machine's own settings are. */
	namespace_set("ipv6/conf/default/disable_ipv6", "1");
	namespace_set("ipv4/conf/all/rp_filter", "0");
	namespace_set("ipv4/conf/default/rp_filter", "0");
	namespace_set("ipv4/ip_default_ttl", "255");
	namespace_set("bridge/bridge-nf-call-iptables", "0");
}

void namespace_enter(const char *name)
{
	char path[PATH_MAX];
	int fd;

	snprintf(path, sizeof(path), NAMES_DIR "/%s", name);
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0 && errno == ENOENT)
		lab_die("no host or switch is named '%s'", name);
	if (fd < 0 || setns(fd, CLONE_NEWNET))
		lab_die("cannot enter %s: %m", name);
	close(fd);
}

static bool lives_in_lab(pid_t pid)
{
	char path[PATH_MAX];
	struct stat status;

	snprintf(path, sizeof(path), "/proc/%d/ns/net", pid);
	if (stat(path, &status))
		return false;
	for (size_t i = 0; i < created_count; i++)
		if (created[i] == status.st_ino)
			return true;
	return false;
}

/* The descriptor comes before the check, so that a reused id cannot lead to a stranger. */
static bool kill_resident(pid_t pid)
{
	struct pollfd death = { .fd = pidfd_open(pid, 0), .events = POLLIN };
	bool killed;

	if (death.fd < 0)
		return false;
	killed = lives_in_lab(pid) && !pidfd_send_signal(death.fd, SIGKILL, NULL, 0) &&
		 poll(&death, 1, DEATH_WAIT_MS) > 0;
	close(death.fd);
	return killed;
}

static bool kill_residents(void)
{
	DIR *processes = opendir("/proc");
	const struct dirent *entry;
	bool any = false;

	if (!processes)
		return false;
	while ((entry = readdir(processes))) {
		pid_t pid = atoi(entry->d_name);

		if (pid > 0 && pid != getpid())
			any |= kill_resident(pid);
	}
	closedir(processes);
	return any;
}

void namespaces_empty(void)
{
	if (!created_count)
		return;
	while (kill_residents())
		;
	while (waitpid(-1, NULL, WNOHANG) > 0)
		;
}

void namespaces_guard(void)
{
	struct pollfd death = { .fd = pidfd_open(getpid(), 0), .events = POLLIN };
	pid_t pid = death.fd < 0 ? -1 : fork();

	if (pid < 0)
		lab_die("cannot start a process: %m");
	if (pid) {
		close(death.fd);
		return;
	}
	/* Out of reach of a signal to the lab's process group or name. */
	setsid();
	prctl(PR_SET_NAME, "lab-guard");
	while (poll(&death, 1, -1) < 0)
		;
	namespaces_empty();
	_exit(EXIT_SUCCESS);
}
