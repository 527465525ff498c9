/* SPDX-License-Identifier: Apache-2.0 */
#include "base/decimal.h"

#include <stdlib.h>
#include <string.h>

#define DIGITS_MAX 18

const char *decimal_read(const char *text, char end, uint64_t *ret)
{
        const size_t digits = text ? strspn(text, "0123456789") : 0;

        if (digits == 0 || digits > DIGITS_MAX || text[digits] != end)
                return NULL;

        *ret = strtoull(text, NULL, 10);
        return text + digits + 1;
}
