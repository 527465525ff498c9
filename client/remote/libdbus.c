/* SPDX-License-Identifier: Apache-2.0 */
#include "remote/libdbus.h"

LIBRARY_LOADER(libdbus_load, "libdbus-1.so.3", LIBDBUS_FUNCTIONS)
