// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "privilege.h"

#include <err.h>
#include <linux/capability.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static void set_sys_admin(bool keep, bool on)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
	struct __user_cap_data_struct *set = &sets[CAP_TO_INDEX(CAP_SYS_ADMIN)];
	const __u32 bit = CAP_TO_MASK(CAP_SYS_ADMIN);

	if (syscall(SYS_capget, &header, sets))
		err(EXIT_FAILURE, "cannot read its capabilities");
	if (!keep)
		set->permitted &= ~bit;
	set->effective = (set->effective & ~bit) | (on ? set->permitted & bit : 0);
	if (syscall(SYS_capset, &header, sets))
		err(EXIT_FAILURE, "cannot set its capabilities");
}

void privilege_shed(void)
{
	set_sys_admin(!access("/sys/module/xgather", F_OK), false);
}

void privilege_for_module(bool on)
{
	set_sys_admin(true, on);
}
