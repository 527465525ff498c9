/* SPDX-License-Identifier: Apache-2.0 */
/* Choosing a proxy by the environment. libcurl would, but its $no_proxy knows neither ports nor "*.". */
#pragma once

#include "registry/url.h"

/* The name of the variable that holds the proxy for a site, or NULL to go there directly. */
const char *proxy_variable(const struct site *site);

/* Adds to the message that the site was reached through a proxy, if it was. Returns `error`. */
int proxy_blame(const struct site *site, int error);
