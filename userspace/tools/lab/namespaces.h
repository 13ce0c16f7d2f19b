/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Network namespaces that are named only in this process's own mounts, and vanish with them. */
#ifndef XG_LAB_NAMESPACES_H
#define XG_LAB_NAMESPACES_H

#include <sys/types.h>

/* Leaves the machine's network and mounts for good. The caller then lives in LAB_HUB. */
void namespaces_start(void);

/* These leave the caller in the namespace. */
void namespace_create(const char *name);
void namespace_enter(const char *name);

ino_t namespace_inode(const char *name);

/* Sets a file under /proc/sys/net in the current namespace, if this kernel has it. */
void namespace_set(const char *setting, const char *value);

/* Starts a process that calls namespaces_empty() should this one die. Create them all first. */
void namespaces_guard(void);

/* Kills every other process in the namespaces that this one created, and waits for that. */
void namespaces_empty(void);

#endif
