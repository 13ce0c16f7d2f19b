// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "flags.h"

#include <assert.h>
#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_FLAGS 32
#define FIRST_FLAG 256 /* getopt's code for the first flag, above all characters */

static void print_help(const struct flag *flags, const char *usage)
{
	printf("%s\n", usage);
	for (const struct flag *flag = flags; flag->name; flag++) {
		int width = printf("  --%s %s", flag->name, flag->value ?: "");

		printf("%*s%s", MAX(31 - width, 1), "", flag->help);
		if (flag->number && *flag->number >= flag->min && *flag->number <= flag->max)
			printf(" (default %" PRIu64 ")", *flag->number);
		putchar('\n');
	}
}

int flags_number(const char *name, const char *text, uint64_t min, uint64_t max, uint64_t *number)
{
	char *end;

	errno = 0;
	*number = strtoull(text, &end, 10);
	if (isdigit((unsigned char)*text) && !*end && !errno && *number >= min && *number <= max)
		return 0;
	return error_set(-EINVAL,
			 "--%s takes a whole number from %" PRIu64 " to %" PRIu64 ", not '%s'",
			 name, min, max, text);
}

static int parse_choice(const struct flag *flag, const char *text)
{
	const char *word = flag->value;

	for (unsigned int index = 0; *word; index++) {
		size_t length = strcspn(word, "|");

		if (length == strlen(text) && !strncmp(word, text, length)) {
			*flag->choice = index;
			return 0;
		}
		word += length + (word[length] == '|');
	}
	return error_set(-EINVAL, "--%s takes %s, not '%s'", flag->name, flag->value, text);
}

static int apply(const struct flag *flag, const char *text)
{
	if (flag->number)
		return flags_number(flag->name, text, flag->min, flag->max, flag->number);
	if (flag->choice)
		return parse_choice(flag, text);
	if (flag->set)
		*flag->set = true;
	else if (!*text)
		return error_set(-EINVAL, "--%s needs a value", flag->name);
	else if (flag->text)
		*flag->text = text;
	else if (flag->list->count < FLAG_MOST_REPEATS)
		flag->list->texts[flag->list->count++] = text;
	else
		return error_set(-EINVAL, "--%s may be given up to %d times", flag->name,
				 FLAG_MOST_REPEATS);
	return 0;
}

int flags_parse(const struct flag *flags, const char *usage, int argc, char **argv)
{
	struct option options[MAX_FLAGS + 2] = { { "help", no_argument, NULL, 'h' } };
	int found, word;
	int err;

	for (int i = 0; flags[i].name; i++) {
		assert(i < MAX_FLAGS);
		options[i + 1] = (struct option){ flags[i].name,
						  flags[i].set ? no_argument : required_argument,
						  NULL, FIRST_FLAG + i };
	}
	optind = 0;
	for (word = 1; (found = getopt_long(argc, argv, "+:h", options, NULL)) != -1;
	     word = optind) {
		if (found == 'h') {
			print_help(flags, usage);
			exit(EXIT_SUCCESS);
		}
		if (found == ':')
			return error_set(-EINVAL, "%s needs a value", argv[word]);
		if (found == '?')
			return error_set(-EINVAL, "unknown option '%s'; --help lists them",
					 argv[word]);
		err = apply(&flags[found - FIRST_FLAG], optarg);
		if (err)
			return err;
	}
	if (optind < argc)
		return error_set(-EINVAL, "unexpected argument '%s'; see --help", argv[optind]);
	return 0;
}
