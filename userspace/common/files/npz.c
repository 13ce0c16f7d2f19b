// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "npz.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zip.h>

#include "formats.h"

#define SUFFIX ".npy"
#define MAX_DEFLATE_RATIO 1032
#define BLOCK_BYTES (64 << 10)

struct npz_member {
	const char *path;
	zip_t *archive;
	zip_stat_t entry;
	zip_file_t *stream;
	uint64_t position; /* of the stream */
	bool seeks;
	int unpacked; /* a scratch file, or negative */
};

static int fail(const struct npz_member *member, zip_error_t *error)
{
	return error_set(-EIO, "%s: cannot read this zip archive: %s", member->path,
			 zip_error_strerror(error));
}

static int open_archive(struct npz_member *member, int fd)
{
	int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0), code, err;
	zip_error_t error;

	if (copy < 0)
		return error_system(error_from_errno(), "%s", member->path);
	member->archive = zip_fdopen(copy, 0, &code);
	if (member->archive)
		return 0;
	close(copy);
	if (code == ZIP_ER_NOZIP)
		return error_set(-EINVAL, "%s: is a zip archive that is truncated or damaged",
				 member->path);
	zip_error_init_with_code(&error, code);
	err = fail(member, &error);
	zip_error_fini(&error);
	return err;
}

static bool ends_with(const char *text, const char *end)
{
	return strlen(text) >= strlen(end) && !strcmp(text + strlen(text) - strlen(end), end);
}

static int find_entry(struct npz_member *member, const char *wanted)
{
	struct array_choice choice = { .wanted = wanted };
	zip_int64_t count = zip_get_num_entries(member->archive, 0);

	for (zip_int64_t i = 0; i < count; i++) {
		const char *file = zip_get_name(member->archive, i, 0) ?: "";
		char name[PATH_MAX];

		if (ends_with(file, "/data.pkl"))
			return refuse_pickle(member->path, FORMAT_TORCH);
		if (!ends_with(file, SUFFIX))
			continue;
		snprintf(name, sizeof(name), "%.*s", (int)(strlen(file) - strlen(SUFFIX)), file);
		if (array_choice_offer(&choice, name) &&
		    zip_stat_index(member->archive, i, 0, &member->entry))
			return fail(member, zip_get_error(member->archive));
	}
	if (!choice.count)
		return error_set(-EINVAL, "%s: is a zip archive with no .npy file in it",
				 member->path);
	return array_choice_check(&choice, member->path);
}

static int check_entry(const struct npz_member *member, uint64_t file_size)
{
	const zip_stat_t *entry = &member->entry;
	bool stored = entry->comp_method == ZIP_CM_STORE;

	if (!stored && entry->comp_method != ZIP_CM_DEFLATE)
		return error_set(-EINVAL, "%s: is not compressed as numpy.savez_compressed does it",
				 member->path);
	if (entry->size / (stored ? 1 : MAX_DEFLATE_RATIO) > file_size)
		return error_set(-EINVAL, "%s: truncated inside its zip archive", member->path);
	return 0;
}

static int rewind_stream(struct npz_member *member)
{
	if (member->stream)
		zip_fclose(member->stream);
	member->position = 0;
	member->stream = zip_fopen_index(member->archive, member->entry.index, 0);
	return member->stream ? 0 : fail(member, zip_get_error(member->archive));
}

int npz_open(struct array_file *array, const char *name, uint64_t *size)
{
	struct npz_member *member = malloc(sizeof(*member));
	int err;

	if (!member)
		return error_no_memory();
	*member = (struct npz_member){ .path = array->path, .unpacked = -1 };
	array->member = member;
	err = open_archive(member, array->fd) ?: find_entry(member, name) ?: check_entry(member, *size) ?: rewind_stream(member);
	*size = member->entry.size;
	return err;
}

void npz_close(struct npz_member *member)
{
	if (!member)
		return;
	if (member->stream)
		zip_fclose(member->stream);
	if (member->archive)
		zip_discard(member->archive);
	if (member->unpacked >= 0)
		close(member->unpacked);
	free(member);
}

static int read_stream(struct npz_member *member, void *data, size_t size)
{
	zip_int64_t got = zip_fread(member->stream, data, size);
	char beyond;

	member->position += size;
	/* libzip compares the checksum only when a read meets the end. */
	if (got < 0 ||
	    (member->position == member->entry.size && zip_fread(member->stream, &beyond, 1) < 0))
		return fail(member, zip_file_get_error(member->stream));
	if ((size_t)got < size)
		return error_set(-EIO, "%s: truncated inside its zip archive", member->path);
	return 0;
}

/* Reads on to an offset. What it passes goes to the scratch file, if there is one. */
static int inflate_to(struct npz_member *member, uint64_t offset)
{
	int err = offset < member->position ? rewind_stream(member) : 0;
	char block[BLOCK_BYTES];

	while (!err && member->position < offset) {
		uint64_t at = member->position;
		size_t size = MIN(sizeof(block), offset - at);

		err = read_stream(member, block, size);
		if (!err && member->unpacked >= 0)
			err = write_at(member->unpacked, scratch_directory(), block, size, at);
	}
	return err;
}

static int unpack(struct npz_member *member)
{
	member->unpacked = scratch_open("unpack a column-major array");
	if (member->unpacked < 0)
		return member->unpacked;
	return rewind_stream(member) ?: inflate_to(member, member->entry.size);
}

static int seek_stored(struct npz_member *member, uint64_t offset)
{
	if (offset != member->position && zip_fseek(member->stream, (zip_int64_t)offset, SEEK_SET))
		return fail(member, zip_file_get_error(member->stream));
	member->position = offset;
	return 0;
}

int npz_read(struct npz_member *member, void *data, size_t size, uint64_t offset)
{
	if (member->entry.comp_method == ZIP_CM_STORE)
		return seek_stored(member, offset) ?: read_stream(member, data, size);
	if (!member->seeks)
		return inflate_to(member, offset) ?: read_stream(member, data, size);
	return (member->unpacked < 0 ? unpack(member) : 0)
		       ?: read_at(member->unpacked, member->path, data, size, offset);
}

void npz_expect_seeks(struct npz_member *member)
{
	member->seeks = true;
}
