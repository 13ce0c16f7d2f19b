// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The Unix sockets through which commands inside a lab reach it. */
#include <sys/un.h>
#include <unistd.h>

#include "lab.h"
#include "process.h"

static struct sockaddr_un address_of(const char *path)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	snprintf(address.sun_path, sizeof(address.sun_path), "%s", path);
	return address;
}

int lab_listen(const char *path, int type)
{
	struct sockaddr_un address = address_of(path);
	int fd = socket(AF_UNIX, type | SOCK_CLOEXEC, 0);

	if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof(address)) ||
	    listen(fd, SOMAXCONN))
		lab_die("%s: %m", path);
	return fd;
}

int lab_connect(const char *path, int type)
{
	struct sockaddr_un address = address_of(path);
	int fd = socket(AF_UNIX, type | SOCK_CLOEXEC, 0);

	if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address)))
		lab_die("%s: %m", path);
	return fd;
}

void need_lab(const char *verb)
{
	if (access(LAB_FABRIC_FILE, F_OK))
		lab_die("'%s' works inside a lab: run it from a rank, or under 'nsenter -m -r -w -t LAB_PID'",
			verb);
}
