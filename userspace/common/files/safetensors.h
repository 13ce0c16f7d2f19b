/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The .safetensors format: a 64-bit length, that much JSON, and the tensors that it describes. */
#ifndef XG_SAFETENSORS_H
#define XG_SAFETENSORS_H

#include "array.h"

/* Describes one tensor of an open file. name may be NULL. */
int safetensors_read_header(struct array_file *array, const char *name, uint64_t file_size);

#endif
