/* SPDX-License-Identifier: Apache-2.0 */
#include <lamina.h>

const char *lamina_version(void)
{
        return LAMINA_VERSION;
}
