/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Linux shows a module's BTF only to CAP_SYS_ADMIN, so loading a switch that calls xgather.ko takes
 * that capability. Nothing else in the daemon does.
 */
#ifndef XG_PRIVILEGE_H
#define XG_PRIVILEGE_H

#include <stdbool.h>

/* Turns CAP_SYS_ADMIN off, and unless the module is loaded, gives it up for good. */
void privilege_shed(void);

/* Turns it on, if the daemon still has it, or off again. */
void privilege_for_module(bool on);

#endif
