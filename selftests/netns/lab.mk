# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause

SANITIZED_SCRIPTS += netns/lab_test.sh
