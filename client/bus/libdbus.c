/* SPDX-License-Identifier: Apache-2.0 */
#include "bus/libdbus.h"

LAZY_LIBRARY(libdbus_load, "libdbus-1.so.3", LIBDBUS_FUNCTIONS)
