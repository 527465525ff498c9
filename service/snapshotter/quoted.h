/* SPDX-License-Identifier: Apache-2.0 */
/* String literals as Go writes them, with any character for the quote. */
#pragma once

/*
 * Copies the text of the literal at `*in` to `*out`, which never takes more room than the literal, and
 * advances both. Adds no NUL. Returns NULL, or what is wrong at `*in`.
 */
const char *quoted_read(const char **in, char **out);
