// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "kselftest_harness.h"

#include "common/error.h"
#include "common/fabric/fabric.h"

TEST(the_present_text_may_be_an_argument)
{
	error_describe("inner %d", 1);
	EXPECT_EQ(-EIO, error_set(-EIO, "outer: %s, and again %s", xg_error(), xg_error()));
	EXPECT_STREQ("outer: inner 1, and again inner 1", xg_error());
}

TEST(the_text_is_one_line_of_bounded_length)
{
	error_describe("a\nb\033c\xc3\xa9%*s", 2 * ERROR_SIZE, "");
	EXPECT_EQ(0, strncmp("a?b?c\xc3\xa9 ", xg_error(), 8));
	EXPECT_EQ(ERROR_SIZE - 1, strlen(xg_error()));
}

TEST(a_function_that_returns_null_sets_errno)
{
	EXPECT_EQ(NULL, fabric_load("/no/such/file"));
	EXPECT_EQ(ENOENT, errno);
	EXPECT_EQ(NULL, fabric_load("/dev/null"));
	EXPECT_EQ(EINVAL, errno);
}

TEST_HARNESS_MAIN
