// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* What a switch makes of the machine that it runs on. */
#include <kselftest_harness.h>

#include "common/switch/machine.h"

TEST(default_cache_takes_at_most_an_eighth_of_the_memory)
{
	struct fabric_switch config = { .cache_lines = FABRIC_DEFAULT_CACHE_LINES };

	EXPECT_EQ(1 << 22, machine_cache_lines(&config, 1ULL << 40));
	EXPECT_EQ(1 << 22, machine_cache_lines(&config, 10ULL << 30));
	EXPECT_EQ(1 << 21, machine_cache_lines(&config, 9ULL << 30));
	EXPECT_EQ(1 << 18, machine_cache_lines(&config, 1ULL << 30));
	config.cache_lines_given = true;
	EXPECT_EQ(1 << 22, machine_cache_lines(&config, 1ULL << 30));
}

static int check(struct utsname kernel)
{
	return machine_check_kernel(&kernel);
}

#define KERNEL(number, text) check((struct utsname){ .release = number, .version = text })

TEST(only_kernels_that_preempt_xdp_are_refused)
{
	EXPECT_EQ(0, KERNEL("6.18.2-amd64", "#1 SMP PREEMPT_DYNAMIC Debian"));
	EXPECT_EQ(0, KERNEL("6.12.48-rt-amd64", "#1 SMP PREEMPT_RT Debian"));
	EXPECT_EQ(0, KERNEL("6.6.0-rt15", "#1 SMP PREEMPT_RT"));
	EXPECT_EQ(-EOPNOTSUPP, KERNEL("6.18.0-rt-amd64", "#1 SMP PREEMPT_RT Debian"));
	EXPECT_EQ(-EOPNOTSUPP, KERNEL("7.0.1", "#1 SMP PREEMPT_RT"));
}

TEST_HARNESS_MAIN
