/* SPDX-License-Identifier: Apache-2.0 */
/*
 * containerd's keys are any text, and a layer's name is not. Most keys are their own name. The others, and
 * those that begin with "%", are written as "%" and the key with its awkward bytes percent-encoded.
 */
#pragma once

#include <lamina.h>
#include <stdbool.h>

#define KEY_SIZE (LAMINA_NAME_MAX + 1)

/* Gives -EINVAL for an empty key, and -ENAMETOOLONG. */
int key_to_name(const char *key, char name[KEY_SIZE]);

void key_from_name(const char *name, char key[KEY_SIZE]);

/* containerd makes a key of NAMESPACE/NUMBER/ and its client's own, and these two go by that. */
bool key_is_from_docker(const char *key);
bool key_is_for_unpacking(const char *key);
