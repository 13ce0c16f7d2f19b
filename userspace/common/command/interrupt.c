// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "interrupt.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

#define GRACE_SECONDS 1

static volatile sig_atomic_t caught;
static struct output *watched;
static volatile size_t watched_count;

void interrupt_finish(void)
{
	watched_count = 0;
	if (!caught)
		return;
	signal(caught, SIG_DFL);
	kill(getpid(), caught);
}

static void on_grace_over(int number __attribute__((unused)))
{
	for (size_t i = 0; i < watched_count; i++)
		if (*watched[i].temporary)
			unlink(watched[i].temporary);
	interrupt_finish();
}

static void on_signal(int number)
{
	if (caught)
		return;
	caught = number;
	signal(SIGALRM, on_grace_over);
	alarm(GRACE_SECONDS);
}

void interrupt_watch(struct output *outputs, size_t count)
{
	watched = outputs;
	watched_count = count;
	signal(SIGINT, on_signal);
	signal(SIGTERM, on_signal);
	if (signal(SIGHUP, on_signal) == SIG_IGN)
		signal(SIGHUP, SIG_IGN); /* nohup */
	/* A file size limit is then an error like a full disk. */
	signal(SIGXFSZ, SIG_IGN);
}

int interrupt_check(void)
{
	return caught ? error_set(-EINTR, "stopped by SIG%s", sigabbrev_np(caught)) : 0;
}
