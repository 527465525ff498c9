/* SPDX-License-Identifier: Apache-2.0 */
/* The operating system and processor that an image is built for. */
#pragma once

#include "base/json.h"

#define PLATFORM_PART_SIZE 32
#define PLATFORM_TEXT_SIZE (3 * PLATFORM_PART_SIZE)

/* In Go's names, with an architecture's baseline variant left empty. */
struct platform {
        char os[PLATFORM_PART_SIZE];
        char architecture[PLATFORM_PART_SIZE];
        char variant[PLATFORM_PART_SIZE];
};

/* Reads [OS/]ARCHITECTURE[/VARIANT]. NULL is this machine's. */
int platform_parse(const char *text, struct platform *ret);

/* Reads a descriptor's platform object or a config. What is missing stays empty. */
void platform_from_json(const json_t *object, struct platform *ret);

static inline bool platform_is_stated(const struct platform *platform)
{
        return platform->architecture[0] != '\0';
}

/* 0 if an image for `offered` cannot run on `wanted`, else the higher the closer. */
unsigned platform_fit(const struct platform *wanted, const struct platform *offered);

char *platform_format(const struct platform *platform, char buffer[static PLATFORM_TEXT_SIZE]);

/* The text, valid to the end of the enclosing block. */
#define PLATFORM_TEXT(platform) platform_format((platform), (char[PLATFORM_TEXT_SIZE]){ 0 })
