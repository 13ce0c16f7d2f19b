// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * inih takes indentation for a continuation, cuts lines at 200 bytes, and reports neither line
 * numbers nor empty sections. Its settings are global, and so not a library's to change. This
 * file feeds it lines on which none of that matters.
 */
#include <ctype.h>
#include <errno.h>
#include <ini.h>
#include <stdlib.h>
#include <string.h>

#include "common/character.h"
#include "common/files/io.h"
#include "source.h"

#define MAX_LINE 65536
#define MAX_FILE (16 << 20)

struct feed {
	struct fabric_source *source;
	size_t bytes;
	const char *rest; /* of the line, not yet given to inih */
	bool title_fed;
	bool call_due;
	int status;
	char line[MAX_LINE + 1];
};

void fabric_locate_error(const struct fabric_source *source, int line)
{
	if (line)
		error_describe("%.240s:%d: %s", source->name, line, xg_error());
	else
		error_describe("%.240s: %s", source->name, xg_error());
}

static bool is_text_next(FILE *file)
{
	int next = ungetc(getc(file), file);

	return next != EOF && next != '\r' && next != '\n';
}

/* Returns 1 for a line, 0 at the end of the file, or a negative errno. */
static int read_line(struct feed *feed)
{
	struct fabric_source *source = feed->source;
	size_t length = 0;
	int c;

	source->line++;
	while ((c = getc(source->file)) != EOF) {
		if (++feed->bytes > MAX_FILE)
			return fabric_fail(source, 0, "larger than %d MiB", MAX_FILE >> 20);
		if (c == '\n' || (c == '\r' && is_text_next(source->file)))
			break;
		if (c < ' ' && !isspace(c))
			return fabric_fail(source, source->line,
					   "byte 0x%02x is not text; save the file as UTF-8", c);
		if (length == MAX_LINE)
			return fabric_fail(source, source->line, "longer than %d bytes", MAX_LINE);
		feed->line[length++] = c <= ' ' ? ' ' : c;
	}
	if (ferror(source->file))
		return error_system(error_from_errno(), "%.240s", source->name);
	feed->line[length] = '\0';
	return c != EOF || length;
}

/* Leaves the words before any comment, one blank apart. */
static void tidy(char *line, bool first)
{
	const char *from = line;
	char *to = line;

	if (first && !strncmp(from, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)))
		from += strlen(BYTE_ORDER_MARK);
	for (; *from && *from != '#' && *from != ';'; from++)
		if (*from != ' ' || (to > line && to[-1] != ' '))
			*to++ = *from;
	if (to > line && to[-1] == ' ')
		to--;
	*to = '\0';
}

/* Outside comments, only the name of a port's interface may have more than ASCII, in any encoding.
 */
static int check_characters(const struct feed *feed)
{
	int start = 0, end = 0;

	(void)!sscanf(feed->line, "port %*1[=:] %n%*s%n", &start, &end);
	for (int at = 0; feed->line[at]; at++) {
		struct character stray;

		if ((unsigned char)feed->line[at] <= '~')
			continue;
		stray = character_at(feed->line + at, strlen(feed->line + at));
		if ((stray.bytes && !stray.visible) || at < start || at >= end)
			return fabric_fail(feed->source, feed->source->line,
					   "%s doesn't belong in a fabric file", stray.text);
		at += (stray.bytes ?: 1) - 1;
	}
	return 0;
}

/*
 * Gives inih as much of the line as fits, cut at a blank. The next piece starts with that blank, so
 * inih takes it for a continuation.
 */
static int fold(struct feed *feed, char *buffer, size_t size)
{
	size_t length = strnlen(feed->rest, size);

	if (length == size) {
		const char *blank = memrchr(feed->rest + 1, ' ', size - 1);

		if (!blank)
			return fabric_fail(feed->source, feed->source->line,
					   "\"%.20s...\" is too long a word", feed->rest);
		length = blank - feed->rest;
	}
	memcpy(buffer, feed->rest, length);
	buffer[length] = '\0';
	feed->rest += length;
	return 1;
}

static int next_piece(struct feed *feed, char *buffer, size_t size)
{
	struct fabric_source *source = feed->source;

	if (feed->call_due)
		return fabric_fail(source, source->line, "expected KEY = VALUE");
	/* inih reports a section only with a setting, so give it an empty one after each title. */
	if (feed->title_fed) {
		snprintf(buffer, size, "=");
		return 1;
	}
	while (!*feed->rest) {
		int status = read_line(feed);

		if (status <= 0)
			return status;
		tidy(feed->line, source->line == 1);
		feed->rest = feed->line;
		status = check_characters(feed);
		if (status)
			return status;
	}
	feed->title_fed = feed->line[0] == '[';
	feed->call_due = !feed->title_fed;
	if (feed->title_fed && strcmp(strchrnul(feed->line, ']'), "]"))
		return fabric_fail(source, source->line, "expected [SECTION] alone on its line");
	if (feed->title_fed && strlen(feed->line) >= size)
		return fabric_fail(source, source->line, "the section's name is too long");
	return fold(feed, buffer, size);
}

static char *feed_inih(char *buffer, int size, void *context)
{
	struct feed *feed = context;

	if (feed->status >= 0)
		feed->status = next_piece(feed, buffer, size);
	return feed->status > 0 ? buffer : NULL;
}

static int take_setting(void *context, const char *section, const char *key, const char *value)
{
	struct feed *feed = context;
	struct fabric_source *source = feed->source;
	char *text = strdup(feed->title_fed ? section : value);

	if (!text)
		feed->status = fabric_no_memory(source);
	else if (feed->title_fed)
		feed->status = source->section(source, text);
	else
		feed->status = source->setting(source, key, text);
	free(text);
	feed->title_fed = false;
	feed->call_due = false;
	return !feed->status;
}

int fabric_source_read(struct fabric_source *source)
{
	struct feed *feed = calloc(1, sizeof(*feed));
	int status;

	if (!feed)
		return fabric_no_memory(source);
	feed->source = source;
	feed->rest = "";
	ini_parse_stream(feed_inih, feed, take_setting, feed);
	status = feed->status;
	free(feed);
	return status;
}
