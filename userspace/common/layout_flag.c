// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "layout_flag.h"

#include <stdio.h>

const char *const route_suffixes[] = { "", ",switched", ",direct" };

struct layout_flag layout_flag(const struct xg_layout *layout)
{
	struct layout_flag flag = { "copied" };
	char replicas[12] = "";

	if (layout->replicas > 1)
		snprintf(replicas, sizeof(replicas), "x%u", layout->replicas);
	if (!layout->copied)
		snprintf(flag.text, sizeof(flag.text), "%ux%u%s%s", layout->row_groups,
			 layout->column_groups, replicas, route_suffixes[layout->route]);
	return flag;
}
