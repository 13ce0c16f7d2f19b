// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "array.h"

#include <byteswap.h>
#include <endian.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "formats.h"
#include "npy.h"
#include "npz.h"
#include "safetensors.h"

const char *array_split_path(const char *path, char file[PATH_MAX])
{
	const char *colon = strchr(path, ':');

	for (; colon && access(path, F_OK); colon = strchr(colon + 1, ':')) {
		snprintf(file, PATH_MAX, "%.*s", (int)(colon - path), path);
		if (!access(file, F_OK))
			return colon + 1;
	}
	snprintf(file, PATH_MAX, "%s", path);
	return NULL;
}

bool array_add_dimension(struct array_file *array, uint64_t extent)
{
	if (array->dims < 2)
		array->shape[array->dims] = extent;
	array->dims++;
	return extent <= INT64_MAX && !__builtin_mul_overflow(array->count, extent, &array->count);
}

bool array_choice_offer(struct array_choice *choice, const char *name)
{
	size_t used = strlen(choice->names);
	bool taken = !choice->found && (!choice->wanted || !strcmp(name, choice->wanted));

	if (used + strlen(name) + sizeof(", ") <= sizeof(choice->names))
		snprintf(choice->names + used, sizeof(choice->names) - used, "%s%s",
			 choice->listed++ ? ", " : "", name);
	choice->count++;
	choice->found |= taken;
	return taken;
}

int array_choice_check(const struct array_choice *choice, const char *path)
{
	const char *more = choice->listed < choice->count ? " and more" : "";

	if (!choice->count)
		return error_set(-EINVAL, "%s: holds no arrays", path);
	if (!choice->found)
		return error_set(-EINVAL, "%s: there is no array of that name; the file has %s%s",
				 path, choice->names, more);
	if (!choice->wanted && choice->count > 1)
		return error_set(-EINVAL, "%s: holds %zu arrays, so name one, as in %s:NAME: %s%s",
				 path, choice->count, path, choice->names, more);
	return 0;
}

static int refuse_format(const char *path, enum format format)
{
	if (format == FORMAT_PICKLE || format == FORMAT_TORCH)
		return refuse_pickle(path, format);
	if (format == FORMAT_UNKNOWN)
		return error_set(
			-EINVAL,
			"%s: not a .npy file, nor .npz or .safetensors; write it with numpy.save",
			path);
	return error_set(-EINVAL, "%s: is %s; %s", path, format_name(format),
			 format == FORMAT_COMPRESSED ? "unpack it first"
						     : "write it with numpy.save");
}

static int read_header(struct array_file *array, const char *name, uint64_t size)
{
	char start[FORMAT_BYTES];
	size_t length = MIN(size, sizeof(start));
	enum format format;
	int err;

	if (!size)
		return error_set(-EINVAL, "%s: is empty", array->path);
	err = read_at(array->fd, array->path, start, length, 0);
	if (err)
		return err;
	format = format_of(start, length);
	if (format == FORMAT_SAFETENSORS)
		return safetensors_read_header(array, name, size);
	if (format == FORMAT_ZIP)
		return npz_open(array, name, &size) ?: npy_read_header(array, size);
	if (format != FORMAT_NPY)
		return refuse_format(array->path, format);
	if (name)
		return error_set(-EINVAL, "%s: a .npy file holds one array, which has no name",
				 array->path);
	return npy_read_header(array, size);
}

int array_open_input(struct array_file *array, const struct input *input)
{
	char path[PATH_MAX];
	const char *name = array_split_path(input->path, path);
	struct input file = *input;
	uint64_t size;
	int fd, err;

	*array = (struct array_file){};
	file.path = path;
	fd = input_open(&file, &size);
	if (fd < 0)
		return fd;
	*array = (struct array_file){ .path = input->path, .fd = fd, .count = 1 };
	err = read_header(array, name, size);
	if (err)
		array_close(array);
	return err;
}

int array_open(struct array_file *array, const char *path)
{
	return array_open_input(array, &(struct input){ .path = path });
}

void array_close(struct array_file *array)
{
	npz_close(array->member);
	if (array->path)
		close(array->fd);
	array->member = NULL;
	array->path = NULL;
}

int array_read_bytes(const struct array_file *array, void *data, size_t size, uint64_t offset)
{
	if (array->member)
		return npz_read(array->member, data, size, offset);
	return read_at(array->fd, array->path, data, size, offset);
}

static void swap_bytes(void *data, size_t count, unsigned int item_size)
{
	uint16_t *shorts = data;
	uint32_t *words = data;
	uint64_t *longs = data;

	for (size_t i = 0; i < count; i++) {
		if (item_size == 2)
			shorts[i] = bswap_16(shorts[i]);
		else if (item_size == 4)
			words[i] = bswap_32(words[i]);
		else if (item_size == 8)
			longs[i] = bswap_64(longs[i]);
	}
}

int array_read(const struct array_file *array, uint64_t first, size_t count, void *out)
{
	int err = array_read_bytes(array, out, count * array->item_size,
				   array->data_offset + first * array->item_size);

	if (err)
		return err;
	if (array->swapped)
		swap_bytes(out, count, array->item_size);
	return 0;
}

/* Widens in place, so it works from the last element to the first. */
static inline void widen(int64_t *data, size_t count, size_t item_size, bool is_signed)
{
	unsigned int spare_bits = 64 - 8 * item_size;

	for (size_t i = count; i--;) {
		uint64_t item = 0;

		/* Copy it into the high bytes, so that the shift extends the sign. */
		memcpy((char *)&item + (BYTE_ORDER == LITTLE_ENDIAN ? 8 - item_size : 0),
		       (char *)data + i * item_size, item_size);
		data[i] = is_signed ? (int64_t)item >> spare_bits : (int64_t)(item >> spare_bits);
	}
}

/* Also in place. Beyond the limit, a float may be the rounding of another integer. */
static int convert_floats(const struct array_file *array, uint64_t first, size_t count,
			  int64_t *data)
{
	bool single = array->item_size == sizeof(float);
	double limit = single ? 0x1p24 : 0x1p53;

	for (size_t i = count; i--;) {
		double value = single ? ((float *)data)[i] : ((double *)data)[i];

		if (value != floor(value) || fabs(value) >= limit)
			return error_set(-EINVAL, "%s: position %" PRIu64 ": %.9g %s", array->path,
					 first + i, value,
					 value != floor(value)
						 ? "is not a whole number"
						 : "may have been rounded; save ids as integers");
		data[i] = (int64_t)value;
	}
	return 0;
}

int array_read_integers(const struct array_file *array, uint64_t first, size_t count, int64_t *out)
{
	bool is_signed = array->kind == 'i';
	int err;

	err = array_read(array, first, count, out);
	if (err || array_has_floats(array))
		return err ?: convert_floats(array, first, count, out);
	/* int32 is the common case, and a constant size makes its loop fast. */
	if (array->item_size == 4)
		widen(out, count, 4, is_signed);
	else if (array->item_size < 4)
		widen(out, count, array->item_size, is_signed);
	for (size_t i = 0; !is_signed && i < count; i++)
		if (out[i] < 0)
			return error_set(-EINVAL,
					 "%s: position %" PRIu64 ": %" PRIu64 " is out of range",
					 array->path, first + i, (uint64_t)out[i]);
	return 0;
}
